// An NVML for tests. The file that STANDIN_NVML names holds the throttle reasons and the count of processes.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned long long reasons;
static unsigned processes;

static int refresh() {
  FILE* f = getenv("STANDIN_NVML") ? fopen(getenv("STANDIN_NVML"), "r") : nullptr;
  if (!f) return 9;
  int fields = fscanf(f, "%llx %u", &reasons, &processes);
  fclose(f);
  return fields == 2 ? 0 : 999;
}

extern "C" {
int nvmlInit_v2() { return refresh(); }
int nvmlDeviceGetHandleByUUID(const char* uuid, void** d) { *d = &reasons; return strncmp(uuid, "GPU-", 4) ? 6 : 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void*, unsigned long long* r) { int e = refresh(); *r = reasons; return e; }
int nvmlDeviceGetComputeRunningProcesses_v2(void*, unsigned* room, void*) {
  if (int e = refresh()) return e;
  bool fits = processes <= *room;
  *room = processes;
  return fits ? 0 : 7;
}
}
