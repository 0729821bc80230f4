// The offload bundle that the host code of a unit registers, and one that the tuner has made to take its place.

#define HIP_WRAPPER_MAGIC 0x48495046
#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define NAMES_MAGIC "lbtune names"

struct wrapper { uint32_t magic, version; const char *bundle; void *unused; };

static uint64_t number_at(const char *data, size_t size) {
  uint64_t number = 0;
  memcpy(&number, data, size);
  return number;
}

// The header of a bundle that is not compressed has an offset, a size and a name for each entry. Gives where the header ends.
static const char *read_entries(const char *bundle, size_t *size) {
  const char *at = bundle + strlen(BUNDLE_MAGIC) + 8;
  for (uint64_t left = number_at(at - 8, 8); left > 0; left--, at += 24 + number_at(at + 16, 8)) {
    uint64_t end = number_at(at, 8) + number_at(at + 8, 8);
    if (end > *size) *size = end;
  }
  return at;
}

// A compressed bundle tells its size from version 2 on.
bool open_bundle(struct code *code, const struct wrapper *wrapper) {
  if (!wrapper || wrapper->magic != HIP_WRAPPER_MAGIC || !wrapper->bundle) return false;
  const char *data = wrapper->bundle;
  *code = (struct code){.data = data, .form = FATBIN};
  if (strncmp(data, BUNDLE_MAGIC, strlen(BUNDLE_MAGIC)) == 0) read_entries(data, &code->size);
  else if (strncmp(data, "CCOB", 4) == 0 && number_at(data + 4, 2) >= 2) code->size = number_at(data + 8, number_at(data + 4, 2) == 2 ? 4 : 8);
  return code->size > 0;
}

// The runtime may read it for as long as the process lives.
const struct wrapper *wrap_bundle(const struct wrapper *own, const char *bundle) {
  struct wrapper copy = *own;
  copy.bundle = bundle;
  return CLONE(copy);
}

// A bundle of the tuner's has a list after its header: the program's name for each kernel and variable, and then the name
// that its code has for it, each ended by a zero. Gives the second name, or null if the code lacks it.
const char *name_in(const char *bundle, const char *name) {
  const char *at = read_entries(bundle, &(size_t){0});
  if (strcmp(at, NAMES_MAGIC) != 0) return NULL;
  for (at += sizeof NAMES_MAGIC; *at; at += strlen(at) + 1) {
    bool found = strcmp(at, name) == 0;
    at += strlen(at) + 1;
    if (found) return at;
  }
  return NULL;
}
