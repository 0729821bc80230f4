// Changes of the layer, and where a call must go for what it does.

struct lock { int file; sigset_t signals; };

// No handler may run meanwhile, since it might wait for the same lock.
static bool lock(struct lock *held, char spare[static PATH_MAX]) {
  if ((held->file = SYS(openat, AT_FDCWD, in_layer(spare, "/lock"), O_RDWR | O_CLOEXEC)) < 0) return false;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &held->signals);
  SYS(flock, held->file, LOCK_EX);
  return true;
}

static void close_quietly(int file) {
  int saved = errno;
  SYS(close, file);
  errno = saved;
}

static bool unlock(struct lock *held, bool result) {
  SYS(flock, held->file, LOCK_UN); // a child that another thread forked has the file too
  close_quietly(held->file);
  sigprocmask(SIG_SETMASK, &held->signals, NULL);
  return result;
}

static bool may(const char *path, int access) { return SYS(faccessat, AT_FDCWD, *path ? path : "/", access) == 0; }

// It gives the layer a folder over a real one.
static bool own_folder(const char *own) {
  mode_t mode = mode_of(own);
  if (S_ISDIR(mode)) return true;
  if (mode) SYS(unlinkat, AT_FDCWD, own, 0); // a reference
  mode = mode_of(own[top_length] ? own + top_length : "/") | S_IRWXU;
  return SYS(mkdirat, AT_FDCWD, own, S_IRWXU) == 0 && (SYS(fchmodat, AT_FDCWD, own, mode & ALLPERMS), true);
}

static bool own_folders_above(struct place *p) {
  bool ok = true;
  for (char *slash = p->path; ok && !p->folder.own && (slash = strchr(slash, '/')); *slash++ = '/') *slash = 0, ok = own_folder(p->own);
  return ok;
}

// An entry may come or go only where the real folder would allow it.
static bool may_change_folder(struct place *p) {
  char *slash = strrchr(p->path, '/');
  if (!slash) return fail(EBUSY);
  *slash = 0;
  bool allowed = !p->folder.real || may(p->path, W_OK | X_OK);
  *slash = '/';
  return allowed && own_folders_above(p);
}

static bool hide(struct place *p) { return !p->is.real || SYS(symlinkat, "hidden", AT_FDCWD, mark_of(p->path, p->spare)) == 0 || errno == EEXIST; }

// It puts a real entry in the layer without its data, unless that has it. A link is copied, and anything else referred to.
static bool refer(struct place *p) {
  if (p->is.own || p->is.reference) return true;
  bool ok = S_ISLNK(p->is.mode) ? read_link(AT_FDCWD, p->path, p->spare) : join(p->spare, REFERENCE, p->path);
  return ok && SYS(symlinkat, p->spare, AT_FDCWD, p->own) == 0;
}

// It gives the layer's folder every entry that the program sees there, and with `deep` those of its folders too.
static bool fill(struct place *p, bool deep) {
  if (!p->is.real) return true;
  if (!own_folder(p->own)) return false;
  p->is.own = true, p->is.reference = false;
  const struct entry self = p->is, above = p->folder;
  char *end = strchr(p->path, 0);
  _Alignas(struct dirent64) char entries[1024];
  int folder = SYS(openat, AT_FDCWD, actual(p), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  struct stat before; // to the program, the folder does not change
  bool ok = folder >= 0 && SYS(newfstatat, AT_FDCWD, p->own, &before, 0) == 0;
  for (long size; ok && (size = SYS(getdents64, folder, entries, sizeof entries)) != 0;) {
    ok = size > 0;
    for (struct dirent64 *e = (void *)entries; ok && (char *)e < entries + size; e = (void *)((char *)e + e->d_reclen)) {
      if (strcmp(e->d_name, ".") == 0 || strcmp(e->d_name, "..") == 0) continue;
      if (enter(p, e->d_name, strlen(e->d_name)) && p->is.real) {
        ok = deep && p->is.passes ? fail(EBUSY) : deep && S_ISDIR(p->is.mode) ? fill(p, true) : refer(p) || errno == EEXIST;
      }
      *end = 0, p->is = self, p->folder = above;
    }
  }
  if (ok) SYS(utimensat, AT_FDCWD, p->own, ((struct timespec[]){before.st_atim, before.st_mtim}), 0);
  close_quietly(folder);
  return ok;
}

static bool copy_data(int from, int to) {
  if (SYS(ioctl, to, FICLONE, from) == 0) return true;
  long copied;
  while ((copied = SYS(sendfile, to, from, NULL, 1L << 30)) > 0) {}
  return copied == 0;
}

// It gives the layer its own copy of an entry, which appears whole or not at all.
static bool copy(struct place *p, bool with_data) {
  if (p->is.own) return true;
  if (!own_folders_above(p)) return false;
  if (S_ISDIR(p->is.mode)) return own_folder(p->own);
  if (S_ISLNK(p->is.mode)) return refer(p);
  if (!S_ISREG(p->is.mode)) return fail(EPERM);
  struct stat info;
  if (SYS(newfstatat, AT_FDCWD, actual(p), &info, 0) != 0) return false;
  int from = with_data ? SYS(openat, AT_FDCWD, actual(p), O_RDONLY | O_CLOEXEC) : -1;
  if (with_data && from < 0) return false;
  const char *draft = in_layer(p->spare, "/draft");
  SYS(unlinkat, AT_FDCWD, draft, 0);
  int to = SYS(openat, AT_FDCWD, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  bool ok = to >= 0 && (!with_data || copy_data(from, to)) && SYS(fchmod, to, info.st_mode & ACCESSPERMS) == 0 &&
            SYS(utimensat, to, NULL, ((struct timespec[]){info.st_atim, info.st_mtim}), 0) == 0;
  close_quietly(from), close_quietly(to);
  return ok && SYS(renameat, AT_FDCWD, draft, AT_FDCWD, p->own) == 0;
}

static bool needs_change(const struct place *p, enum use use) {
  if (p->is.passes) return false;
  if (!p->is.mode) return use & CREATE;
  if (use & ONLY_NEW) return false;
  return use & LIST ? is_merged(p) : !p->is.own && (use & ALTER || (use & WRITE && S_ISREG(p->is.mode)));
}

static bool change(struct place *p, enum use use) {
  if (!p->is.mode) return may_change_folder(p) && (!p->is.reference || SYS(unlinkat, AT_FDCWD, p->own, 0) == 0);
  if (use & LIST) return fill(p, false);
  return (!(use & WRITE) || may(actual(p), W_OK)) && copy(p, !(use & EMPTY));
}

// It makes the layer ready for a use of a path, and gives the path to call the C library with: the same one where the layer
// has no part in it, and otherwise a whole path within the place. It gives NULL if the call must fail.
static const char *route(struct place *p, int folder, const char *path, enum use use) {
  int saved = errno;
  bool changed = false;
  p->is = (struct entry){.passes = true};
  if (!is_active() || (!(use & (WRITE | CREATE | ALTER)) && !mode_of(top))) return errno = saved, path;
  if (!find(p, folder, path, use)) return NULL;
  if (needs_change(p, use)) {
    struct lock held;
    if (!lock(&held, p->spare)) return NULL;
    bool found = find(p, folder, path, use); // another process may have been first
    changed = found && needs_change(p, use);
    if (!unlock(&held, changed ? change(p, use) : found)) return NULL;
  }
  if (!p->is.mode && !(use & CREATE)) return errno = ENOENT, NULL;
  if (p->is.mode && use & ONLY_NEW) return errno = EEXIST, NULL;
  errno = saved;
  if (!p->is.mode && p->slash) strcat(p->path, "/");
  return changed || (use & ALTER && p->is.own) ? p->own : p->diverted ? actual(p) : path;
}

// It has the layer hold an entry so wholly that the kernel can remove, replace or move it there, and gives its path.
// The program sees no change yet. A real folder that does not move must be hidden once it is gone.
static const char *take_over(struct place *p, int folder, const char *path, bool moves) {
  if (!find(p, folder, path, NAME)) return NULL;
  if (p->dots) return errno = EINVAL, NULL;
  if (p->slash && p->is.mode && !S_ISDIR(p->is.mode)) return errno = ENOTDIR, NULL;
  if (p->is.passes) return p->path;
  if (!may_change_folder(p)) return NULL;
  bool ok = !p->is.mode || (S_ISDIR(p->is.mode) ? fill(p, moves) && (!moves || hide(p)) : refer(p) && hide(p));
  return ok ? p->own : NULL;
}

static bool remove_entry(int folder, const char *path, int flags) {
  if (!is_active()) return SYS(unlinkat, folder, path, flags) == 0;
  struct place p;
  struct lock held;
  if (!lock(&held, p.spare)) return false;
  path = take_over(&p, folder, path, false);
  return unlock(&held, path && SYS(unlinkat, AT_FDCWD, path, flags) == 0 && (p.is.passes || hide(&p)));
}

static bool rename_in_kernel(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
  return (flags ? SYS(renameat2, from_folder, from, to_folder, to, flags) : SYS(renameat, from_folder, from, to_folder, to)) == 0;
}

static bool move_entry(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
  if (!is_active()) return rename_in_kernel(from_folder, from, to_folder, to, flags);
  struct place source, target;
  struct lock held;
  if (!lock(&held, source.spare)) return false;
  bool ok = find(&source, from_folder, from, NAME) && find(&target, to_folder, to, NAME) && (source.is.mode || fail(ENOENT));
  if (ok && source.is.passes != target.is.passes) { // no reference may leave the layer
    ok = S_ISDIR(source.is.mode) || flags & RENAME_EXCHANGE ? fail(EXDEV) : source.is.passes || copy(&source, true);
  }
  ok = ok && (from = take_over(&source, from_folder, from, true)) && (to = take_over(&target, to_folder, to, flags & RENAME_EXCHANGE)) &&
       (!target.slash || S_ISDIR(source.is.mode) || fail(ENOTDIR));
  return unlock(&held, ok && rename_in_kernel(AT_FDCWD, from, AT_FDCWD, to, flags) && (target.is.passes || hide(&target)));
}
