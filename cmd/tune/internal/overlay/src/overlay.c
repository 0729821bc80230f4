// The library that LD_PRELOAD names in each run of a program. It sends every change of a file to the run's layer, and shows
// the program that layer over the real files, which it never writes. The layer's folder, which LBTUNE_OVERLAY names, holds:
//
//   files/    what the run made or changed, each under its whole path. A folder here adds to the real one.
//   hidden/   a mark for each real path that the run removed, which also hides all below it. A mark is never taken back.
//   passing   the folders that are left as they are, each ended by a zero
//   lock      held for each change of the above. Looking needs no lock.
//
// A real file that is moved, or listed beside new ones, is not copied: files/ gets a reference to it.
//
// The library is one translation unit, whose parts use only those before them. It may be called from an allocator, from a
// signal handler or after vfork, so it makes its own system calls, and allocates only for functions that do so themselves.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/fs.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "find.c"
#include "change.c"
#include "calls.c"
#include "folders.c"
#include "programs.c"
#include "exit.c"

// Other libraries in the process look for this with dlsym.
EXPORT int lbtune_overlay_active(void) { return is_active(); }
