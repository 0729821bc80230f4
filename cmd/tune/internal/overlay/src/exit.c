// Lets the library that surveys a process report its last launches where the process ends without its exit handlers, as the
// workers of Python's multiprocessing do. The driver loads that library too late for it to replace these functions itself.
#include <sys/syscall.h>

EXPORT void (*lbtune_before_exit)(void);

EXPORT void _exit(int status) {
  if (lbtune_before_exit) lbtune_before_exit();
  for (;;) syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status) { _exit(status); }
