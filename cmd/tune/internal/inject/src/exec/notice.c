// The library that `tune exec` preloads into every process, to tell the user of one that got the driver without the swap.
#include "../common.h"

#include <link.h>

#include "../hash.c"
#include "say.c"

static int look_for_driver(struct dl_phdr_info *library, size_t size, void *unused) {
  (void)size, (void)unused;
  if (strstr(library->dlpi_name, "/libcuda.so") && strncmp(library->dlpi_name, folder, strlen(folder)) != 0) {
    say_once("%s ran as it is, since it loaded %s by an RPATH, its full path or an LD_LIBRARY_PATH of its own; put `tune exec` directly "
             "before it in the command, or use `tune apply`", program_invocation_short_name, library->dlpi_name);
  }
  return 0;
}

__attribute__((destructor)) static void finish(void) {
  if ((folder = getenv("LBTUNE_EXEC_FOLDER"))) dl_iterate_phdr(look_for_driver, NULL);
}
