// What a path means, with the layer over the real files.

#define SYS(name, ...) syscall(SYS_##name, __VA_ARGS__)
#define LAYER_VARIABLE "LBTUNE_OVERLAY"
// A reference is a link to this and a real path. The kernel cannot follow it, so nothing is ever written through one.
#define REFERENCE "lbtune-reference:"

static char layer[PATH_MAX / 2], top[PATH_MAX], passing[4 * PATH_MAX];
static size_t top_length; // of the layer's files/

static bool fail(int error) { return errno = error, false; }

static bool is_under(const char *path, const char *folder) {
  size_t length = strlen(folder);
  return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == 0);
}

static char *in_layer(char path[static PATH_MAX], const char *name) { return stpcpy(stpcpy(path, layer), name), path; }

// Another library's constructor may call a wrapper before this library's has run.
static bool is_active(void) {
  const char *named = top_length ? NULL : getenv(LAYER_VARIABLE);
  if (named && strlen(named) < sizeof layer) {
    int saved = errno;
    strcpy(layer, named);
    int list = SYS(openat, AT_FDCWD, in_layer(top, "/passing"), O_RDONLY);
    SYS(read, list, passing, sizeof passing - 2);
    SYS(close, list);
    top_length = strlen(in_layer(top, "/files"));
    errno = saved;
  }
  return top_length;
}

__attribute__((constructor)) static void start(void) { is_active(); }

static bool passes(const char *path) {
  for (const char *folder = passing; *folder; folder += strlen(folder) + 1) {
    if (is_under(path, folder)) return true;
  }
  return false;
}

// The kernel gives out paths in the layer, such as that of a script which the run wrote. They stand for what they cover.
static char *as_shown(char *path) {
  if (!is_active() || !is_under(path, top)) return path;
  return path[top_length] ? memmove(path, path + top_length, strlen(path + top_length) + 1) : strcpy(path, "/");
}

// It gives zero for what does not exist.
static mode_t mode_of(const char *path) {
  struct stat info;
  return SYS(newfstatat, AT_FDCWD, path, &info, AT_SYMLINK_NOFOLLOW) == 0 ? info.st_mode : 0;
}

static bool read_link(int folder, const char *path, char target[static PATH_MAX]) {
  long length = SYS(readlinkat, folder, path, target, PATH_MAX - 1);
  return length > 0 && (target[length] = 0, true);
}

// It gives the real path that a link refers to, within the buffer, or NULL if the link is not a reference.
static char *referent(int folder, const char *link, char buffer[static PATH_MAX]) {
  return read_link(folder, link, buffer) && strncmp(buffer, REFERENCE, strlen(REFERENCE)) == 0 ? buffer + strlen(REFERENCE) : NULL;
}

static char *mark_of(const char *path, char mark[static PATH_MAX]) {
  uint64_t hash = 0xcbf29ce484222325; // FNV-1a
  while (*path) hash = (hash ^ (unsigned char)*path++) * 0x100000001b3;
  char *digit = strchr(in_layer(mark, "/hidden/"), 0);
  for (; hash; hash >>= 4) *digit++ = 'a' + hash % 16;
  return *digit = 0, mark;
}

struct entry {
  mode_t mode;    // zero if the program sees nothing here
  bool real;      // the real path exists, and is not hidden
  bool own;       // the layer has this entry itself
  bool reference; // the layer has a reference
  bool passes;
};

// A place is a path without links or dots, and what is there.
struct place {
  char own[PATH_MAX], *path; // the path is the end of its own path in the layer, and is empty for the root
  char spare[PATH_MAX];
  struct entry is, folder;
  bool diverted; // the kernel would not get here by the program's path
  bool slash;    // that path ends in a slash
  bool dots;     // it ends in . or ..
};

static bool enter(struct place *p, const char *name, size_t length) {
  char *end = strchr(p->path, 0);
  if (length > NAME_MAX || end + length + sizeof "//" > p->own + PATH_MAX) return fail(ENAMETOOLONG);
  *end = '/', *(char *)mempcpy(end + 1, name, length) = 0;
  p->folder = p->is;
  p->is = (struct entry){.passes = passes(p->path)};
  bool layered = p->folder.own && !p->is.passes;
  bool hidden = layered && p->folder.real && mode_of(mark_of(p->path, p->spare)); // first, since it is made after what replaces the file
  mode_t own = layered ? mode_of(p->own) : 0;
  errno = ENOENT;
  mode_t real = p->folder.real && !hidden ? mode_of(p->path) : 0;
  const char *referred = S_ISLNK(own) ? referent(AT_FDCWD, p->own, p->spare) : NULL;
  p->is.mode = referred ? mode_of(referred) : own ? own : real;
  p->is.real = real, p->is.own = own && !referred, p->is.reference = referred;
  p->diverted |= hidden || (own && !(S_ISDIR(p->is.mode) && real));
  return p->is.mode || errno == ENOENT;
}

static void leave(struct place *p) {
  char *slash = strrchr(p->path, '/');
  if (slash) *slash = 0;
}

static char *descriptor_path(char path[static 32], int file) {
  char digits[12] = "", *first = digits + sizeof digits - 1;
  for (unsigned rest = file; !*first || rest; rest /= 10) *--first = '0' + rest % 10;
  return strcat(strcpy(path, "/proc/self/fd/"), first);
}

// It puts a folder before a path, and the result in the buffer, where the path may lie already.
static bool join(char buffer[static PATH_MAX], const char *folder, const char *path) {
  size_t length = strlen(folder);
  if (length + strlen(path) >= PATH_MAX) return fail(ENAMETOOLONG);
  memmove(buffer + length, path, strlen(path) + 1);
  return memcpy(buffer, folder, length);
}

// What a call does with a path.
enum use {
  READ = 0,
  NO_FOLLOW = 1, // it means a link itself
  LIST = 2,
  WRITE = 4,
  EMPTY = 8,     // it discards the data
  CREATE = 16,   // if nothing is there
  ONLY_NEW = 32,
  ALTER = 64,    // it changes the entry itself, such as its mode
  NAME = 128,    // it makes or removes the last name, which not even a slash leads past
  NEW = CREATE | ONLY_NEW | NAME,
};

// It walks a path as the kernel would. Only the last name may be missing.
static bool find(struct place *p, int folder, const char *path, enum use use) {
  char rest[PATH_MAX], *next = rest;
  if (!*path) return fail(ENOENT);
  if (!join(rest, "", path)) return false;
  if (*path != '/') {
    bool known = folder == AT_FDCWD ? SYS(getcwd, p->spare, PATH_MAX) > 0 : read_link(AT_FDCWD, descriptor_path(p->own, folder), p->spare);
    if (!known || *p->spare != '/') return fail(folder == AT_FDCWD ? ENOENT : known ? ENOTDIR : EBADF);
    if (!join(rest, "/", rest) || !join(rest, p->spare, rest)) return false;
  }
  p->path = stpcpy(p->own, top);
  p->diverted = p->dots = false;
  const struct entry root = {.mode = S_IFDIR, .real = true, .own = mode_of(top)};
  for (int links = 0;;) {
    if (next == rest) { // a link or .. starts the walk again
      p->diverted |= is_under(rest, top);
      as_shown(rest);
      *p->path = 0, p->is = p->folder = root;
    }
    const char *name = next + strspn(next, "/");
    size_t length = strcspn(name, "/");
    p->slash = *next;
    if (!S_ISDIR(p->is.mode) && (length || (p->slash && p->is.mode && !(use & NAME)))) return fail(p->is.mode ? ENOTDIR : ENOENT);
    if (!length) return true;
    next = (char *)name + length;
    if ((p->dots = length <= 2 && strncmp(name, "..", length) == 0)) {
      if (length == 1) continue;
      leave(p);
      if (!join(rest, "/.", next) || !join(rest, p->path, rest)) return false;
      next = rest;
      continue;
    }
    if (!enter(p, name, length)) return false;
    bool follow = use & NAME ? next[strspn(next, "/")] : *next || !(use & NO_FOLLOW);
    if (!S_ISLNK(p->is.mode) || !follow) continue;
    if (++links > 40) return fail(ELOOP);
    if (!read_link(AT_FDCWD, p->is.own ? p->own : p->path, p->spare)) return false;
    if (is_under(p->path, "/proc") && (*p->spare != '/' || !mode_of(p->spare))) { // as for a pipe: only the kernel can follow it
      p->is.mode = S_IFDIR;
      continue;
    }
    leave(p);
    if (!join(rest, p->spare, next) || (*rest != '/' && !(join(rest, "/", rest) && join(rest, p->path, rest)))) return false;
    next = rest;
  }
}

// It gives the path under which the kernel has a place. A real folder stays itself when the layer adds to it.
static const char *actual(struct place *p) {
  const char *referred = p->is.reference ? referent(AT_FDCWD, p->own, p->spare) : NULL;
  if (referred) return referred;
  if (p->is.passes || (p->is.real && (S_ISDIR(p->is.mode) || !(p->is.own || p->is.reference)))) return *p->path ? p->path : "/";
  return p->own;
}

static bool is_merged(const struct place *p) { return S_ISDIR(p->is.mode) && p->is.own && p->is.real; }
