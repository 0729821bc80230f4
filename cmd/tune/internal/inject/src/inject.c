// The entry point, and the library's life: it ends the program when the tuner stops watching.
#include "inject.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

CUpti_SubscriberHandle subscriber;

static pid_t owner; // a forked child inherits the exit handler, but nothing that it could flush
static bool surveying;

bool cupti_ok(CUptiResult result, const char *doing) {
  if (result == CUPTI_SUCCESS) return true;
  const char *name = "an unknown error";
  cuptiGetResultString(result, &name);
  return fail("CUPTI gave %s while %s", name, doing);
}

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

__attribute__((visibility("default"))) int InitializeInjection(void) {
  const char *path = getenv("LBTUNE_INJECT_FOLDER");
  if (!path || owner) return 1;
  folder = strdup(path);
  owner = getpid();

  FILE *requests = fopen(in_folder("requests").text, "re");
  bool ok = load_driver() && (requests ? start_capture(requests) : (surveying = start_survey())) && start_watching();
  if (requests) fclose(requests);
  if (!ok) report_failure(in_folder("%d.error", owner));
  atexit(finish);
  return 1;
}
