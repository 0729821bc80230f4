// What the program's processes tell each other, by empty files in the run's folder, and what they tell the user.

const char *folder;

bool open_mark(const char *name, int flags) {
  char path[PATH_MAX];
  int saved = errno;
  snprintf(path, sizeof path, "%s/%s", folder, name);
  int mark = open(path, flags | O_CLOEXEC, 0600);
  if (mark >= 0) close(mark);
  errno = saved;
  return mark >= 0;
}

// Of the program's processes, the first to make the message's mark says it.
__attribute__((format(printf, 1, 2))) void say_once(const char *format, ...) {
  char text[1024] = "tune exec: ", name[32];
  int saved = errno;
  va_list args;
  va_start(args, format);
  vsnprintf(text + strlen(text), sizeof text - strlen(text) - 2, format, args);
  va_end(args);
  strcat(text, ".\n");
  snprintf(name, sizeof name, "said-%016" PRIx64, xxh64(text, strlen(text)));
  if (open_mark(name, O_CREAT | O_EXCL)) fputs(text, stderr);
  errno = saved;
}
