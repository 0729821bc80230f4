// The log of a process's calls of compilers. Package caught reads it, and says what each event holds.
// Each event is one write to the end of the process's log, so that threads need no lock and nothing is kept between calls.
// The kernel reads the program's buffers, and so a bad pointer costs only the event.
#include <sys/uio.h>

#define CATCH_VARIABLE "LBTUNE_CATCH_FOLDER"
#define MOST_INPUT_BYTES ((size_t)256 << 20)
#define MOST_LOG_BYTES ((off_t)2 << 30)

struct header {
  char event[8];
  uint64_t handle, number, name_bytes, data_bytes;
};

// It uses no stdio, which an audit library cannot call from the program's threads.
static int open_log(const char *folder) {
  char path[PATH_MAX], digits[16], *first = digits + sizeof digits - 1;
  if (strlen(folder) + 2 * sizeof digits > sizeof path) return -1;
  *first = 0;
  for (pid_t pid = getpid(); pid > 0; pid /= 10) *--first = '0' + pid % 10;
  stpcpy(stpcpy(stpcpy(stpcpy(path, folder), "/"), first), ".calls");
  return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

void record(const char *folder, const char *event, uint64_t handle, uint64_t number, const char *name, const void *data, size_t size) {
  int saved = errno, log = open_log(folder);
  struct stat info;
  if (log >= 0 && fstat(log, &info) == 0 && info.st_size < MOST_LOG_BYTES) {
    if (size > MOST_INPUT_BYTES) event = "huge", size = 0;
    struct header header = {.handle = handle, .number = number, .name_bytes = name ? strlen(name) : 0, .data_bytes = size};
    memcpy(header.event, event, strnlen(event, sizeof header.event));
    ssize_t written = writev(log, (struct iovec[]){{&header, sizeof header}, {(void *)name, header.name_bytes}, {(void *)data, size}}, 3);
    (void)written; // the reader stops at an event that is cut short
  }
  if (log >= 0) close(log);
  errno = saved;
}

void record_file(const char *folder, const char *event, uint64_t handle, uint64_t number, const char *path) {
  size_t size;
  void *data = map_file(path, &size);
  if (!data) return;
  record(folder, event, handle, number, path, data, size);
  munmap(data, size);
}

void record_begin(const char *folder, uint64_t handle, const char *tool, const char *path) {
  char dir[PATH_MAX];
  record(folder, "begin", handle, 0, tool, path, strlen(path));
  if (getcwd(dir, sizeof dir)) record(folder, "dir", handle, 0, dir, NULL, 0);
}
