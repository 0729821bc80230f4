// Files for the tuner. Each appears under its name whole or not at all.

struct path { char text[PATH_MAX]; };
struct draft { FILE *file; struct path temporary, final; };

const char *folder;
_Thread_local char failure[512]; // the calling thread's last

__attribute__((format(printf, 1, 2))) bool fail(const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(failure, sizeof failure, format, args);
  va_end(args);
  return false;
}

__attribute__((format(printf, 1, 2))) struct path in_folder(const char *format, ...) {
  struct path path;
  int used = snprintf(path.text, sizeof path.text - NAME_MAX, "%.*s/", PATH_MAX - 2 * NAME_MAX, folder);
  va_list args;
  va_start(args, format);
  vsnprintf(path.text + used, NAME_MAX, format, args);
  va_end(args);
  return path;
}

bool begin_file(struct draft *draft, struct path final) {
  draft->final = final;
  draft->temporary = in_folder("%ld.part", syscall(SYS_gettid));
  draft->file = fopen(draft->temporary.text, "we");
  return draft->file || fail("cannot write in %s: %s", folder, strerror(errno));
}

bool finish_file(struct draft *draft) {
  bool written = !ferror(draft->file);
  if (fclose(draft->file) == 0 && written && rename(draft->temporary.text, draft->final.text) == 0) return true;
  fail("cannot write in %s: %s", folder, strerror(errno));
  unlink(draft->temporary.text);
  return false;
}

bool write_file(struct path path, const void *data, size_t size) {
  struct draft draft;
  if (!begin_file(&draft, path)) return false;
  fwrite(data, 1, size, draft.file);
  return finish_file(&draft);
}

// The message is the target of a link, which a full disk has room for more often than for a file.
void report_failure(struct path path) {
  if (symlink(failure, path.text) != 0 && symlink("the disk is full", path.text) != 0) return;
}

#define BOOLEAN(value) ((value) ? "true" : "false")

void print_string(FILE *file, const char *text) {
  fputc('"', file);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    fprintf(file, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
  }
  fputc('"', file);
}

void print_hex(FILE *file, const void *data, size_t size) {
  fputc('"', file);
  for (size_t i = 0; i < size; i++) fprintf(file, "%02x", ((const unsigned char *)data)[i]);
  fputc('"', file);
}
