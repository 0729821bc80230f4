// Memory, tables and sets of names. Their users lock them.
#include <search.h>

// The library's needs are a few megabytes. A process that cannot spare those is lost anyway.
void *allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) abort();
  return memory;
}

#define CLONE(value) memcpy(allocate(1, sizeof(value)), &(value), sizeof(value))

struct table { void *tree; };
struct pair { uint64_t key; void *value; };

static int compare_pairs(const void *left, const void *right) {
  const struct pair *a = left, *b = right;
  return (a->key > b->key) - (a->key < b->key);
}

void *table_get(const struct table *table, uint64_t key) {
  struct pair **found = tfind(&(struct pair){.key = key}, &table->tree, compare_pairs);
  return found ? (*found)->value : NULL;
}

// Gives the value that the key had. A null value removes the key.
void *table_set(struct table *table, uint64_t key, void *value) {
  struct pair pair = {key, value}, **found = tfind(&pair, &table->tree, compare_pairs), *old = found ? *found : NULL;
  void *was = old ? old->value : NULL;
  if (old) tdelete(old, &table->tree, compare_pairs);
  free(old);
  if (value) tsearch(CLONE(pair), &table->tree, compare_pairs);
  return was;
}

struct name { const char *text; struct name *next; };
struct names { struct table by_hash; struct name *newest; };

// Gives the set's own copy, which is the same for equal names.
const char *add_name(struct names *names, const char *text) {
  uint64_t hash = xxh64(text, strlen(text));
  struct name *known = table_get(&names->by_hash, hash);
  if (known) return known->text;
  struct name name = {strdup(text), names->newest};
  table_set(&names->by_hash, hash, names->newest = CLONE(name));
  return name.text;
}
