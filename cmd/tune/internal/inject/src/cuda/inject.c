// The library that the CUDA driver loads into a program when CUDA_INJECTION64_PATH names it. It either surveys the program's
// launches, with any images swapped that the tuner has rebuilt, or captures some of them. It talks to the tuner through the files of
// one folder. It never prints, and its own failure never stops the program. The parts in the folder above know no vendor.
#include "../common.h"

#include "../hash.c"
#include "../identity.c"
#include "../record.c"
#include "../files.c"
#include "../tables.c"
#include "../shape.c"
#include "../series.c"
#include "../tally.c"
#include "../images.c"
#include "../survey.c"
#include "../regions.c"
#include "../requests.c"
#include "driver.c"
#include "launch.c"
#include "compilers.c"
#include "images.c"
#include "allocations.c"
#include "memory.c"
// The survey.
#include "reshape.c"
#include "survey.c"
#include "../written.c"
// The capture.
#include "snapshot.c"
#include "capture.c"

#include "calls.c"
#include "../lifetime.c"

EXPORT int InitializeInjection(void) {
  start_library(start_tracing);
  return 1;
}
