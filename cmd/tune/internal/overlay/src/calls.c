// The C library's functions for files. It calls itself without passing through here, so each needs its own wrapper.

#define EXPORT __attribute__((visibility("default")))
// A wrapper has a name of its own in C, since the headers declare the real one with other types, or inline.
#define WRAPPER(type, name, ...) EXPORT type wrap_##name(__VA_ARGS__) __asm__(#name); type wrap_##name(__VA_ARGS__)
// This is a second name of a function. On 64-bit machines, those that end in 64 are no different.
#define ALSO(other, name) EXPORT __typeof__(wrap_##name) wrap_##other __asm__(#other) __attribute__((alias(#name)));

typedef intptr_t word;
// No function that is passed on has more arguments, and all are integers or pointers.
#define PARAMETERS word a, word b, word c, word d, word e, word f
typedef word function(PARAMETERS);

static function *next(function *_Atomic *known, const char *name) { return *known ? *known : (*known = dlsym(RTLD_NEXT, name)); }
#define NEXT(name) ({ static function *_Atomic known; next(&known, #name); })

// It calls a function with one of its arguments routed. One without a path means an open file.
__attribute__((noinline)) static word pass_on(function *real, word *a, int folder, int path, enum use use, word failure) {
  struct place p;
  bool named = a[path] && *(char *)a[path];
  if (named && !(a[path] = (word)route(&p, folder < 0 ? AT_FDCWD : a[folder], (char *)a[path], use))) return failure;
  return real ? real(a[0], a[1], a[2], a[3], a[4], a[5]) : (errno = ENOSYS, failure);
}

enum { NONE = -1, A, B, C, D };
#define ROUTED(name, folder, path, use, failure) \
  WRAPPER(word, name, PARAMETERS) { return pass_on(NEXT(name), (word[]){a, b, c, d, e, f}, folder, path, use, failure); }
#define PATH(name, use) ROUTED(name, NONE, A, use, -1)
#define PATH_AT(name, use) ROUTED(name, A, B, use, -1)

static enum use at(int flags) { return flags & AT_SYMLINK_NOFOLLOW ? NO_FOLLOW : READ; }

static enum use opening(int flags) {
  enum use use = flags & O_NOFOLLOW ? NO_FOLLOW : READ;
  if (flags & O_PATH) return use;
  if ((flags & O_TMPFILE) == O_TMPFILE) return ALTER; // so that the file is on the layer's disk, where it may get a name
  if (flags & O_CREAT) use |= flags & O_EXCL ? NEW : CREATE;
  return use | (flags & O_TRUNC ? WRITE | EMPTY : (flags & O_ACCMODE) != O_RDONLY ? WRITE : READ);
}

static enum use streaming(word mode) {
  const char *letters = (char *)mode;
  size_t count = strcspn(letters, ",");
  enum use use = *letters == 'w' ? CREATE | WRITE | EMPTY : *letters == 'a' ? CREATE | WRITE : memchr(letters, '+', count) ? WRITE : READ;
  return use & CREATE && memchr(letters, 'x', count) ? use | NEW : use;
}

PATH(open, opening(b)) ALSO(open64, open) ALSO(__open, open) ALSO(__open64, open) PATH(__open_2, opening(b)) ALSO(__open64_2, __open_2)
PATH_AT(openat, opening(c)) ALSO(openat64, openat) PATH_AT(__openat_2, opening(c)) ALSO(__openat64_2, __openat_2)
PATH(creat, CREATE | WRITE | EMPTY) ALSO(creat64, creat)
PATH(truncate, b ? WRITE : WRITE | EMPTY) ALSO(truncate64, truncate)
ROUTED(fopen, NONE, A, streaming(b), 0) ALSO(fopen64, fopen)

PATH(access, READ) PATH(euidaccess, READ) ALSO(eaccess, euidaccess) PATH_AT(faccessat, at(d)) PATH_AT(statx, at(c))
PATH(statfs, READ) ALSO(statfs64, statfs) PATH(statvfs, READ) ALSO(statvfs64, statvfs) PATH(pathconf, READ) PATH(ftok, READ)
PATH(getxattr, READ) PATH(lgetxattr, NO_FOLLOW) PATH(listxattr, READ) PATH(llistxattr, NO_FOLLOW)
PATH(chdir, READ) ROUTED(inotify_add_watch, NONE, B, READ, -1)

PATH(mkdir, NEW) PATH_AT(mkdirat, NEW) PATH(mkfifo, NEW) PATH_AT(mkfifoat, NEW) PATH(mknod, NEW) PATH_AT(mknodat, NEW)
ROUTED(symlink, NONE, B, NEW, -1) ROUTED(symlinkat, B, C, NEW, -1)

PATH(chmod, ALTER) PATH(lchmod, ALTER | NO_FOLLOW) PATH_AT(fchmodat, ALTER | at(d))
PATH(chown, ALTER) PATH(lchown, ALTER | NO_FOLLOW) PATH_AT(fchownat, ALTER | at(e))
PATH(utime, ALTER) PATH(utimes, ALTER) PATH(lutimes, ALTER | NO_FOLLOW) PATH_AT(futimesat, ALTER) PATH_AT(utimensat, ALTER | at(d))
PATH(setxattr, ALTER) PATH(lsetxattr, ALTER | NO_FOLLOW) PATH(removexattr, ALTER) PATH(lremovexattr, ALTER | NO_FOLLOW)

// A real file that is open only for reading can still be altered, so these go by its path.
#define BY_PATH(name, wrapper, ...) \
  WRAPPER(word, name, PARAMETERS) { char path[32]; descriptor_path(path, a); return wrap_##wrapper(__VA_ARGS__); }
BY_PATH(fchmod, chmod, (word)path, b, c, d, e, f) BY_PATH(fchown, chown, (word)path, b, c, d, e, f)
BY_PATH(futimes, utimes, (word)path, b, c, d, e, f) BY_PATH(futimens, utimensat, AT_FDCWD, (word)path, b, 0, e, f)
BY_PATH(fsetxattr, setxattr, (word)path, b, c, d, e, f) BY_PATH(fremovexattr, removexattr, (word)path, b, c, d, e, f)

WRAPPER(word, freopen, const char *path, word mode, FILE *stream) {
  char same[32];
  if (!path && streaming(mode) != READ) path = descriptor_path(same, fileno(stream));
  struct place p;
  const char *routed = path ? route(&p, AT_FDCWD, path, streaming(mode)) : NULL;
  return path && !routed ? 0 : NEXT(freopen)((word)routed, mode, (word)stream, 0, 0, 0);
}
ALSO(freopen64, freopen)

__attribute__((noinline)) static int stat_path(int folder, const char *path, struct stat *info, int flags) {
  struct place p;
  if (!(path = route(&p, folder, path, at(flags))) || SYS(newfstatat, folder, path, info, flags) != 0) return -1;
  struct stat own; // Python looks at a folder's time to learn of new modules
  if (is_merged(&p) && SYS(newfstatat, AT_FDCWD, p.own, &own, 0) == 0) info->st_mtim = own.st_mtim, info->st_mode = own.st_mode;
  return 0;
}

// An open folder is described as its path is. Listing it may swap the real one for the layer's, which tar would take for a change.
WRAPPER(int, fstatat, int folder, const char *path, struct stat *info, int flags) {
  if (path && *path) return stat_path(folder, path, info, flags);
  if (SYS(newfstatat, folder, path, info, flags) != 0) return -1;
  int saved = errno;
  if (S_ISDIR(info->st_mode) && info->st_nlink) stat_path(folder, ".", info, 0);
  return errno = saved, 0;
}
WRAPPER(int, fstat, int file, struct stat *info) { return file < 0 ? (errno = EBADF, -1) : wrap_fstatat(file, "", info, AT_EMPTY_PATH); }
WRAPPER(int, stat, const char *path, struct stat *info) { return wrap_fstatat(AT_FDCWD, path, info, 0); }
WRAPPER(int, lstat, const char *path, struct stat *info) { return wrap_fstatat(AT_FDCWD, path, info, AT_SYMLINK_NOFOLLOW); }
// Programs that were built before glibc 2.33 call these, which dlsym does not find in a later one.
WRAPPER(int, __fxstat, int version, int file, struct stat *info) { return wrap_fstat(file, info); }
WRAPPER(int, __xstat, int version, const char *path, struct stat *info) { return wrap_stat(path, info); }
WRAPPER(int, __lxstat, int version, const char *path, struct stat *info) { return wrap_lstat(path, info); }
WRAPPER(int, __fxstatat, int version, int folder, const char *path, struct stat *info, int flags) { return wrap_fstatat(folder, path, info, flags); }
ALSO(fstatat64, fstatat) ALSO(fstat64, fstat) ALSO(stat64, stat) ALSO(lstat64, lstat)
ALSO(__fxstat64, __fxstat) ALSO(__xstat64, __xstat) ALSO(__lxstat64, __lxstat) ALSO(__fxstatat64, __fxstatat)

WRAPPER(ssize_t, readlinkat, int folder, const char *path, char *target, size_t size) {
  struct place p;
  char whole[PATH_MAX];
  if ((*path && !(path = route(&p, folder, path, NO_FOLLOW))) || !read_link(folder, path, whole)) return -1;
  size = strnlen(as_shown(whole), size);
  return memcpy(target, whole, size), size;
}
WRAPPER(ssize_t, readlink, const char *path, char *target, size_t size) { return wrap_readlinkat(AT_FDCWD, path, target, size); }
ALSO(__readlinkat_chk, readlinkat) ALSO(__readlink_chk, readlink)

WRAPPER(char *, realpath, const char *path, char *result) {
  struct place p;
  char whole[PATH_MAX];
  if (!path) return errno = EINVAL, NULL;
  if (!(path = route(&p, AT_FDCWD, path, READ))) return NULL;
  if (!p.is.passes) return path = *p.path ? p.path : "/", result ? strcpy(result, path) : strdup(path);
  if (!NEXT(realpath)((word)path, (word)(result ? result : whole), 0, 0, 0, 0)) return NULL;
  return result ? result : strdup(whole);
}
ALSO(__realpath_chk, realpath)
WRAPPER(char *, canonicalize_file_name, const char *path) { return wrap_realpath(path, NULL); }

WRAPPER(char *, getcwd, char *result, size_t size) {
  char whole[PATH_MAX];
  if (SYS(getcwd, whole, sizeof whole) < 0) return NULL;
  size_t needed = strlen(as_shown(whole)) + 1;
  if (size < needed && (result || size)) return errno = ERANGE, NULL;
  return result || (result = malloc(size ? size : needed)) ? strcpy(result, whole) : NULL;
}
ALSO(__getcwd_chk, getcwd)
WRAPPER(char *, get_current_dir_name, void) { return wrap_getcwd(NULL, 0); }

WRAPPER(int, unlinkat, int folder, const char *path, int flags) { return remove_entry(folder, path, flags) ? 0 : -1; }
WRAPPER(int, unlink, const char *path) { return wrap_unlinkat(AT_FDCWD, path, 0); }
WRAPPER(int, rmdir, const char *path) { return wrap_unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }
WRAPPER(int, remove, const char *path) { return wrap_unlink(path) == 0 ? 0 : errno == EISDIR ? wrap_rmdir(path) : -1; }

WRAPPER(int, renameat2, int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
  return move_entry(from_folder, from, to_folder, to, flags) ? 0 : -1;
}
WRAPPER(int, renameat, int from_folder, const char *from, int to_folder, const char *to) { return wrap_renameat2(from_folder, from, to_folder, to, 0); }
WRAPPER(int, rename, const char *from, const char *to) { return wrap_renameat2(AT_FDCWD, from, AT_FDCWD, to, 0); }

WRAPPER(int, linkat, int from_folder, const char *from, int to_folder, const char *to, int flags) {
  struct place source, target;
  char open_file[32];
  if (!*from && flags & AT_EMPTY_PATH) from = descriptor_path(open_file, from_folder), flags = AT_SYMLINK_FOLLOW;
  if (!(from = route(&source, from_folder, from, flags & AT_SYMLINK_FOLLOW ? ALTER : ALTER | NO_FOLLOW))) return -1;
  return (to = route(&target, to_folder, to, NEW)) ? SYS(linkat, from_folder, from, to_folder, to, flags) : -1;
}
WRAPPER(int, link, const char *from, const char *to) { return wrap_linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }

// The C library fills in the pattern of the path in the layer, and the program's gets the same letters.
static word make_temporary(function *real, char *pattern, int suffix, word b, word c, word failure) {
  struct place p;
  char *routed = (char *)route(&p, AT_FDCWD, pattern, NEW);
  word made = routed ? real((word)routed, b, c, 0, 0, 0) : failure;
  if (made == failure) return failure;
  size_t tail = strlen("XXXXXX") + suffix;
  memmove(strchr(pattern, 0) - tail, strchr(routed, 0) - tail, tail);
  return made;
}
WRAPPER(int, mkostemps, char *pattern, int suffix, int flags) { return make_temporary(NEXT(mkostemps), pattern, suffix, suffix, flags, -1); }
WRAPPER(int, mkostemp, char *pattern, int flags) { return wrap_mkostemps(pattern, 0, flags); }
WRAPPER(int, mkstemps, char *pattern, int suffix) { return wrap_mkostemps(pattern, suffix, 0); }
WRAPPER(int, mkstemp, char *pattern) { return wrap_mkostemps(pattern, 0, 0); }
ALSO(mkostemps64, mkostemps) ALSO(mkostemp64, mkostemp) ALSO(mkstemps64, mkstemps) ALSO(mkstemp64, mkstemp)
WRAPPER(char *, mkdtemp, char *pattern) { return make_temporary(NEXT(mkdtemp), pattern, 0, 0, 0, 0) ? pattern : NULL; }

// A socket's address is too short for a path in the layer, so it names an open folder. That of a bound socket stays open,
// since the program may ask for the address and hand it to another process.
static int use_socket(function *real, int socket, const struct sockaddr_un *address, socklen_t size, enum use use) {
  const size_t start = offsetof(struct sockaddr_un, sun_path);
  if (!address || size <= start || size > sizeof *address || address->sun_family != AF_UNIX || !*address->sun_path) {
    return real(socket, (word)address, size, 0, 0, 0);
  }
  struct place p;
  char given[sizeof *address] = "", *path = (char *)route(&p, AT_FDCWD, memcpy(given, address->sun_path, size - start), use);
  if (!path) return errno = errno == EEXIST ? EADDRINUSE : errno, -1;
  if (path == given) return real(socket, (word)address, size, 0, 0, 0);
  char *name = strrchr(path, '/');
  *name++ = 0;
  int folder = SYS(openat, AT_FDCWD, path, O_PATH | O_CLOEXEC);
  struct sockaddr_un routed = {AF_UNIX};
  bool fits = snprintf(routed.sun_path, sizeof routed.sun_path, "/proc/%d/fd/%d/%s", getpid(), folder, name) < (int)sizeof routed.sun_path;
  int status = fits ? real(socket, (word)&routed, sizeof routed, 0, 0, 0) : (errno = ENAMETOOLONG, -1);
  if (status != 0 || use == READ) close_quietly(folder);
  return status;
}
WRAPPER(int, bind, int socket, const void *address, socklen_t size) { return use_socket(NEXT(bind), socket, address, size, NEW); }
WRAPPER(int, connect, int socket, const void *address, socklen_t size) { return use_socket(NEXT(connect), socket, address, size, READ); }
