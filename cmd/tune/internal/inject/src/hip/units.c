// The calls by which each unit registers its code, kernels and variables before main. A whole bundle is swapped there, so the
// program's own variables, graphs and queries all lead to the new code. The library's own part gives replacement_for.

struct variable {
  const void *shadow; // of a managed variable, where the runtime keeps its address
  size_t size;
  bool managed;
  struct variable *next;
};

struct kernel {
  const void *stub;
  const char *symbol, *loaded_as;
  struct unit *unit;
  void *state; // the library's own
  struct kernel *next;
};

struct unit {
  void *handle;
  uint64_t id;
  struct code own;
  const char *replacement; // or null
  size_t replacement_size;
  const struct wrapper *wrapper;
  struct kernel *kernels;
  struct variable *variables; // only those that a replacement is known to have: asking for another would abort the program
  atomic_bool used;
  struct unit *next;
};

pthread_mutex_t unit_lock = PTHREAD_MUTEX_INITIALIZER;
struct unit *units;
static struct table units_by_bundle, units_by_handle, kernels_by_stub;

static void *locked_get(const struct table *table, const void *key) {
  pthread_mutex_lock(&unit_lock);
  void *value = table_get(table, (word)key);
  pthread_mutex_unlock(&unit_lock);
  return value;
}

// Gives null for what no unit has registered.
struct kernel *kernel_of(const void *stub) { return locked_get(&kernels_by_stub, stub); }

// The units of one device link may each register its bundle, which the runtime knows again by its address.
EXPORT void *__hipRegisterFatBinary(const struct wrapper *wrapper) {
  struct code code;
  if (!open_bundle(&code, wrapper)) return REAL(__hipRegisterFatBinary)(wrapper);
  struct unit *unit = locked_get(&units_by_bundle, code.data);
  if (unit) return REAL(__hipRegisterFatBinary)(unit->wrapper);
  unit = allocate(1, sizeof *unit);
  unit->own = code, unit->id = identify(&code);
  unit->replacement = replacement_for(unit->id, &code, &unit->replacement_size);
  unit->wrapper = unit->replacement ? wrap_bundle(wrapper, unit->replacement) : wrapper;
  unit->handle = REAL(__hipRegisterFatBinary)(unit->wrapper);
  pthread_mutex_lock(&unit_lock);
  table_set(&units_by_bundle, (word)code.data, unit);
  table_set(&units_by_handle, (word)unit->handle, unit);
  unit->next = units, units = unit;
  pthread_mutex_unlock(&unit_lock);
  return unit->handle;
}

// Another library may later be loaded at the same addresses.
EXPORT void __hipUnregisterFatBinary(void *handle) {
  REAL(__hipUnregisterFatBinary)(handle);
  pthread_mutex_lock(&unit_lock);
  struct unit *unit = table_set(&units_by_handle, (word)handle, NULL);
  if (unit) {
    table_set(&units_by_bundle, (word)unit->own.data, NULL);
    for (const struct kernel *k = unit->kernels; k; k = k->next) table_set(&kernels_by_stub, (word)k->stub, NULL);
    unit->variables = NULL;
  }
  pthread_mutex_unlock(&unit_lock);
}

static const char *renamed(const struct unit *unit, const char *name) { return unit && unit->replacement ? name_in(unit->replacement, name) : NULL; }

// A template's instantiation has one stub in all its units, and the runtime takes its code from the first.
EXPORT void __hipRegisterFunction(void *handle, const void *stub, const char *unused, const char *symbol, word e, word f, word g, word h, word i, word j) {
  struct unit *unit = locked_get(&units_by_handle, handle);
  const char *loaded_as = renamed(unit, symbol);
  REAL(__hipRegisterFunction)(handle, stub, loaded_as ?: unused, loaded_as ?: symbol, e, f, g, h, i, j);
  pthread_mutex_lock(&unit_lock);
  if (unit && !table_get(&kernels_by_stub, (word)stub)) {
    struct kernel k = {stub, symbol, loaded_as ?: symbol, unit, .next = unit->kernels};
    table_set(&kernels_by_stub, (word)stub, unit->kernels = CLONE(k));
  }
  pthread_mutex_unlock(&unit_lock);
}

// Gives the name to register it by.
static const char *add_variable(void *handle, const char *name, struct variable variable) {
  struct unit *unit = locked_get(&units_by_handle, handle);
  const char *loaded_as = renamed(unit, name);
  if (!loaded_as) return name;
  pthread_mutex_lock(&unit_lock);
  variable.next = unit->variables, unit->variables = CLONE(variable);
  pthread_mutex_unlock(&unit_lock);
  return loaded_as;
}

EXPORT void __hipRegisterVar(void *handle, void *shadow, const char *name, const char *same, word external, size_t size, word constant, word global) {
  const char *loaded_as = add_variable(handle, name, (struct variable){shadow, size});
  REAL(__hipRegisterVar)(handle, shadow, loaded_as, loaded_as == name ? same : loaded_as, external, size, constant, global);
}

EXPORT void __hipRegisterManagedVar(void *handle, void **pointer, void *initial, const char *name, size_t size, word alignment) {
  REAL(__hipRegisterManagedVar)(handle, pointer, initial, add_variable(handle, name, (struct variable){pointer, size, true}), size, alignment);
}

// These two take a name as a variable does.
#define REGISTER_REFERENCE(function)                                                                          \
  EXPORT void function(void *handle, void *shadow, const char *name, const char *same, word e, word f, word g) { \
    const char *loaded_as = renamed(locked_get(&units_by_handle, handle), name);                              \
    REAL(function)(handle, shadow, loaded_as ?: name, loaded_as ?: same, e, f, g);                            \
  }
REGISTER_REFERENCE(__hipRegisterTexture)
REGISTER_REFERENCE(__hipRegisterSurface)
