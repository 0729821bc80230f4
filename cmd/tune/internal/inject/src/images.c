// The images that the program has handed to the driver, and the names that it takes from each.

struct image {
  uint64_t id, digest; // the digest only of one that was swapped
  bool swapped, bare;  // a bare image is one that a framework loads, and not the fatbin that a build makes
  const char *file;    // of the program or library that holds it, or null
  struct names lookups;
  struct image *next;
};

pthread_mutex_t image_lock = PTHREAD_MUTEX_INITIALIZER;
struct image *images;

void print_names(FILE *file, const struct names *names) {
  fputc('[', file);
  for (const struct name *n = names->newest; n; n = n->next) {
    print_string(file, n->text);
    fputs(n->next ? ", " : "", file);
  }
  fputc(']', file);
}

// Images in which nothing was looked up are left out.
void print_images(FILE *file) {
  const char *comma = "";
  fputs("\"images\": [", file);
  pthread_mutex_lock(&image_lock);
  for (const struct image *image = images; image; image = image->next) {
    if (!image->lookups.newest) continue;
    fprintf(file, "%s\n{\"id\": \"%016" PRIx64 "\", \"digest\": \"%016" PRIx64 "\", \"bare\": %s, \"swapped\": %s, \"names\": ", comma, image->id,
            image->digest, BOOLEAN(image->bare), BOOLEAN(image->swapped));
    print_names(file, &image->lookups);
    fputs(", \"file\": ", file);
    print_string(file, image->file ?: "");
    fputc('}', file);
    comma = ",";
  }
  pthread_mutex_unlock(&image_lock);
  fputc(']', file);
}
