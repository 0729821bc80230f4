// Launches one kernel on the stand-in driver, with the attributes whose numbers are its arguments. Each has the value 2.
#include <cuda.h>
#include <stdlib.h>

#include "standin.h"

static void change(void **) { counter++; }

int main(int argc, char **argv) {
  CUlaunchAttribute *attributes = calloc(argc, sizeof *attributes);
  for (int i = 1; i < argc; i++) attributes[i - 1] = (CUlaunchAttribute){.id = atoi(argv[i]), .value.pad = {2}};
  cuInit(0);
  cuLaunchKernelEx(&(CUlaunchConfig){40, 1, 1, 256, 1, 1, .attrs = attributes, .numAttrs = argc - 1},
                   (CUfunction) & (struct kernel){"step", change}, (void *[]){&(void *){NULL}}, NULL);
}
