// The library's start and end in a process. The vendor's part gives flush_records.
#include <signal.h>
#include <sys/file.h>

#define TICK_NS 50000000

static pid_t owner; // a forked child inherits the exit handler, but nothing that it could flush

// After the last flush the exiting process may tear the tracer down.
static void flush_survey(bool last) {
  static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&flushing);
  if (surveying) {
    if (last) stop_tally();
    flush_records(last);
    pthread_mutex_lock(&survey_lock);
    if ((survey_changed || last) && !write_survey(last)) report_failure(in_folder("%d.error", getpid()));
    survey_changed = false, surveying = !last;
    pthread_mutex_unlock(&survey_lock);
  }
  pthread_mutex_unlock(&flushing);
}

static void finish(void) {
  if (getpid() == owner) flush_survey(true);
}

static void finish_now(void) {
  if (getpid() == owner) alarm(10); // in case the flush waits for a kernel that never ends, or for a lock that this thread holds
  finish();
}

// The tuner holds a lock on "watching" for as long as it wants the program to run, so its time limit and
// its death look the same from here. This also reaches processes that left the tuner's process group.
// Until then it reads the survey, to see whether it has the launches that it needs.
static void *watch(void *unused) {
  (void)unused;
  int watching = open(in_folder("watching").text, O_RDONLY | O_CLOEXEC);
  for (uint64_t due = 0; flock(watching, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK; usleep(TICK_NS / 1000)) {
    uint64_t began = now_ns();
    if (began < due) continue;
    flush_survey(false);
    due = began + 10 * (now_ns() - began); // a survey of very many shapes takes long to write
  }
  finish_now();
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

// Does nothing outside the tuner's runs, or a second time.
void start_library(bool (*start)(void)) {
  const char *path = getenv("LBTUNE_INJECT_FOLDER");
  if (!path || owner) return;
  folder = strdup(path);
  owner = getpid();
  if (!read_requests() || !start() || !start_watching()) report_failure(in_folder("%d.error", owner));
  atexit(finish);
  at_quick_exit(finish);
  void (**before_exit)(void) = dlsym(RTLD_DEFAULT, "lbtune_before_exit"); // of package overlay
  if (before_exit) *before_exit = finish_now;
}
