// The C library's functions that list folders. One that the run has changed is listed in the layer, once that has all its entries.

ROUTED(opendir, NONE, A, LIST, 0)
PATH(ftw, LIST) ALSO(ftw64, ftw) PATH(nftw, LIST) ALSO(nftw64, nftw)

WRAPPER(word, fdopendir, int folder) {
  struct place p;
  if (route(&p, folder, ".", LIST) == p.own && is_merged(&p)) {
    int own = SYS(openat, AT_FDCWD, p.own, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (own < 0) return 0;
    SYS(dup3, own, folder, O_CLOEXEC);
    SYS(close, own);
  }
  return NEXT(fdopendir)(folder, 0, 0, 0, 0, 0);
}

WRAPPER(struct dirent *, readdir, DIR *folder) {
  struct dirent *entry = (struct dirent *)NEXT(readdir)((word)folder, 0, 0, 0, 0, 0);
  int saved = errno;
  char buffer[PATH_MAX];
  const char *referred = entry && entry->d_type == DT_LNK ? referent(dirfd(folder), entry->d_name, buffer) : NULL;
  if (referred) entry->d_type = IFTODT(mode_of(referred));
  errno = saved;
  return entry;
}
ALSO(readdir64, readdir)

static void *open_folder(const char *path) { return (void *)wrap_opendir((word)path, 0, 0, 0, 0, 0); }

WRAPPER(int, scandir, const char *path, struct dirent ***result, int (*wanted)(const struct dirent *), int (*order)(const void *, const void *)) {
  DIR *folder = open_folder(path);
  if (!folder) return -1;
  struct dirent **entries = NULL, **longer, *entry;
  int count = 0;
  while ((entry = wrap_readdir(folder))) {
    if (wanted && !wanted(entry)) continue;
    if ((longer = realloc(entries, (count + 1) * sizeof *entries))) entries = longer;
    if (!longer || !(entries[count] = malloc(entry->d_reclen))) break;
    memcpy(entries[count++], entry, entry->d_reclen);
  }
  closedir(folder);
  if (entry) {
    while (count > 0) free(entries[--count]);
    return free(entries), errno = ENOMEM, -1;
  }
  if (order && count) qsort(entries, count, sizeof *entries, order);
  return *result = entries, count;
}
ALSO(scandir64, scandir)

WRAPPER(int, glob, const char *pattern, int flags, word on_error, glob_t *found) {
  if (!(flags & GLOB_ALTDIRFUNC)) {
    found->gl_opendir = open_folder, found->gl_readdir = (void *)wrap_readdir, found->gl_closedir = (void *)closedir;
    found->gl_stat = wrap_stat, found->gl_lstat = wrap_lstat;
  }
  return NEXT(glob)((word)pattern, flags | GLOB_ALTDIRFUNC, on_error, (word)found, 0, 0);
}
ALSO(glob64, glob)
