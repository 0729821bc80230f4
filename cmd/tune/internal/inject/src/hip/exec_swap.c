// The bundles that have a winner. Units register before the runtime has started, and so before the GPU is known. A replacement
// therefore has all the code of the program's own bundle, for every target, and the winners beside it.

const char *replacement_for(uint64_t id, const struct code *own, size_t *size) {
  (void)size;
  read_plan();
  struct winner *w = winners;
  while (w && (w->id != id || w->digest != digest_code(own))) w = w->next;
  return w ? map_image(w) : NULL;
}
