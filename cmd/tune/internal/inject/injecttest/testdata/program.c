// A program for the stand-in driver. Its argument chooses how it behaves.
#include <cupti.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "standin.h"

enum { BIG = 5 << 20 };

struct table { unsigned char *big, *mapped, *managed; };

// Follows pointers in device memory, and changes one byte of each buffer.
static void step(void **args) {
  struct table *t = *(struct table **)args[0];
  t->big[BIG - 1] = t->mapped[0] = t->managed[0] = ++counter;
}
static void settle(void **) { counter = 9; } // only its first launch changes anything
static void answer(void **args) { **(int **)args[0] = 1 + atoi(getenv("ANSWER") ?: "0"); }
static void nothing(void **) {}

static struct kernel stepping = {"step", step}, settling = {"step", settle}, answering = {"step", answer}, idling = {"idle", nothing};

static void launch(struct kernel *k, unsigned grid, unsigned block, void *arg) { cuLaunchKernel((CUfunction)k, grid, 1, 1, block, 1, 1, 0, NULL, (void *[]){&arg}, NULL); }

static void *work(void *table) {
  for (int i = 0; i < 5; i++) launch(&stepping, 100, 128, table);
  return NULL;
}

static void launch_in_clusters(void *table) {
  CUlaunchAttribute attributes[] = {{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1},
                                    {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {2, 1, 1}},
                                    {.id = CU_LAUNCH_ATTRIBUTE_PRIORITY}};
  cuLaunchKernelEx(&(CUlaunchConfig){40, 1, 1, 256, 1, 1, .attrs = attributes, .numAttrs = 3}, (CUfunction)&stepping, (void *[]){&table}, NULL);
}

// Loads the cubin in a file, launches step, which writes the value of ANSWER, and ends with the status in STATUS.
static int load_and_answer(const char *path) {
  static char image[1 << 20];
  CUmodule module;
  if (!fread(image, 1, sizeof image, fopen(path, "r"))) return 1;
  cuModuleLoadData(&module, image);
  cuModuleGetFunction(&(CUfunction){(CUfunction)&answering}, module, "step");
  CUdeviceptr out;
  cuMemAlloc(&out, sizeof(int));
  launch(&answering, 100, 128, (void *)out);
  return atoi(getenv("STATUS") ?: "0");
}

int main(int, char **argv) {
  cuInit(0);
  if (strcmp(argv[1], "loads") == 0) return load_and_answer(argv[2]);
  if (strcmp(argv[1], "quiet") == 0) return 0;
  if (strcmp(argv[1], "fail") == 0) return puts("no input file"), 4;
  if (strcmp(argv[1], "forever") == 0) {
    setsid();
    printf("%d\n", getpid());
    fflush(stdout);
    for (;; usleep(1000)) launch(&idling, 1, 32, NULL);
  }

  if (strcmp(argv[1], "ends") == 0) {
    launch(&idling, 1, 32, NULL);
    if (strcmp(argv[2], "profiled") == 0) cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    if (strcmp(argv[2], "killed") == 0) cuptiActivityFlushAll(0), usleep(500000), cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    for (int i = 0; i < 7; i++) launch(&idling, 1, 32, NULL);
    if (strcmp(argv[2], "killed") == 0) raise(SIGKILL);
    _exit(0);
  }
  if (strcmp(argv[1], "erratic") == 0) return launch(&idling, 1 + getpid() % 60000, 32, NULL), 0;
  if (strcmp(argv[1], "repeats") == 0) {
    for (int i = 0; i < 5; i++) launch(&settling, 100, 128, NULL);
    return 0;
  }

  struct table *t;
  CUdeviceptr unreached, freed;
  void *staging;
  cuMemAlloc((CUdeviceptr *)&t, sizeof *t);
  cuMemAllocAsync((CUdeviceptr *)&t->big, BIG, NULL);
  cuMemHostAlloc((void **)&t->mapped, 13, 0);
  cuMemAllocManaged((CUdeviceptr *)&t->managed, 45, 0);
  cuMemHostAlloc(&staging, 1000, 0);
  cuMemAlloc(&unreached, 7000);
  cuMemAlloc(&freed, 9000);
  cuMemFree(freed);
  cuOccupancyMaxActiveBlocksPerMultiprocessor(&(int){0}, (CUfunction)&idling, 32, 0);

  launch(&idling, 60, 32, NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, work, t);
  pthread_join(thread, NULL);
  launch_in_clusters(t);
}
