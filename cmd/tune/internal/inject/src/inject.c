// The library that the CUDA driver loads into a program when CUDA_INJECTION64_PATH names it. It either
// surveys the program's launches, with any images swapped that the tuner has rebuilt, or captures some of them, and talks to the tuner through the files of
// one folder. It never prints, and its own failure never stops the program.
#include "common.h"

#include <signal.h>
#include <sys/file.h>

#include "hash.c"
#include "identity.c"
#include "record.c"
#include "files.c"
#include "tables.c"
#include "driver.c"
#include "launch.c"
#include "compilers.c"
#include "images.c"
// The survey.
#include "reshape.c"
#include "readback.c"
#include "survey.c"
// The capture.
#include "allocations.c"
#include "snapshot.c"
#include "capture.c"

static pid_t owner; // a forked child inherits the exit handler, but nothing that it could flush
static bool surveying;

static void finish(void) {
  if (surveying && getpid() == owner) flush_survey(true);
}

// The tuner holds a lock on "watching" for as long as it wants the program to run, so its time limit and
// its death look the same from here. This also reaches processes that left the tuner's process group.
static void *watch(void *unused) {
  (void)unused;
  int watching = open(in_folder("watching").text, O_RDONLY | O_CLOEXEC);
  for (unsigned tick = 1; flock(watching, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK; tick++) {
    usleep(50 * 1000);
    if (surveying && tick % 20 == 0) flush_survey(false); // for programs that end without exit handlers
  }
  alarm(10); // in case the flush waits for a kernel that never ends
  finish();
  raise(SIGKILL);
  return NULL;
}

static bool start_watching(void) {
  // The tuner waits for this lock, which is held until the process ends.
  flock(open(in_folder("running").text, O_RDONLY | O_CLOEXEC), LOCK_SH);

  sigset_t all, saved; // the program's signals are for the program's threads
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &saved);
  pthread_t thread;
  int error = pthread_create(&thread, NULL, watch, NULL);
  pthread_sigmask(SIG_SETMASK, &saved, NULL);
  return error == 0 || fail("cannot start a thread: %s", strerror(error));
}

EXPORT int InitializeInjection(void) {
  const char *path = getenv("LBTUNE_INJECT_FOLDER");
  if (!path || owner) return 1;
  folder = strdup(path);
  owner = getpid();

  FILE *wanted = fopen(in_folder("requests").text, "re");
  bool ok = load_driver() && (wanted ? start_capture(wanted) : (surveying = start_survey())) && start_watching();
  if (wanted) fclose(wanted);
  if (!ok) report_failure(in_folder("%d.error", owner));
  atexit(finish);
  return 1;
}
