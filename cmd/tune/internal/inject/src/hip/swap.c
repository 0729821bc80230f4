// The bundles that the tuner has rebuilt for a trial. Units register before the library has started.

const char *replacement_for(uint64_t id, const struct code *own, size_t *size) {
  (void)own;
  const char *path = getenv("LBTUNE_INJECT_FOLDER");
  if (path && !folder) folder = strdup(path);
  return folder ? map_own_file(in_folder("%016" PRIx64 ".swap", id).text, size) : NULL;
}
