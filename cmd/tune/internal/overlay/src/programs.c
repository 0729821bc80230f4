// The C library's functions that start programs and load libraries, which the run may have made. A program stays under the
// layer even if it is given another environment.

#define PRELOAD "LD_PRELOAD="

static const char *library = ""; // as LD_PRELOAD names it

__attribute__((constructor)) static void find_library(void) {
  Dl_info self;
  if (dladdr(find_library, &self)) library = self.dli_fname;
}

static bool has_prefix(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

// It searches PATH, and leaves the name to the C library unless the layer decides what it means.
static const char *route_command(struct place *p, const char *name) {
  if (strchr(name, '/')) return route(p, AT_FDCWD, name, READ);
  char path[PATH_MAX];
  for (const char *folder = getenv("PATH"), *end; folder; folder = *end ? end + 1 : NULL) {
    end = strchrnul(folder, ':');
    if (end - folder + strlen(name) + sizeof "./" > sizeof path) continue;
    stpcpy(stpcpy(mempcpy(path, folder, end - folder), end > folder ? "/" : "./"), name);
    const char *routed = route(p, AT_FDCWD, path, READ);
    if (routed && may(routed, X_OK) && !S_ISDIR(mode_of(routed))) return routed == path ? name : routed;
  }
  return name;
}

// It calls a function whose arguments have a program and its environment at these positions.
static int start_program(function *real, word *a, int program, int environment, bool search) {
  struct place p;
  const char *name = (char *)a[program], *preloaded = "";
  if (!(a[program] = (word)(search ? route_command(&p, name) : route(&p, AT_FDCWD, name, READ)))) return -1;
  char **given = (char **)a[environment];
  size_t count = 0, kept = 0;
  bool has_layer = false;
  for (; given && given[count]; count++) {
    if (has_prefix(given[count], PRELOAD)) preloaded = given[count] + strlen(PRELOAD);
    has_layer |= has_prefix(given[count], LAYER_VARIABLE "=");
  }
  char *settings[count + 3], preload[sizeof PRELOAD ":" + strlen(preloaded) + strlen(library)], named[sizeof LAYER_VARIABLE "=" + strlen(layer)];
  if (is_active() && !(has_layer && strstr(preloaded, library))) {
    for (size_t i = 0; i < count; i++) {
      if (!has_prefix(given[i], PRELOAD) && !has_prefix(given[i], LAYER_VARIABLE "=")) settings[kept++] = given[i];
    }
    stpcpy(stpcpy(stpcpy(stpcpy(preload, PRELOAD), preloaded), *preloaded ? ":" : ""), library);
    stpcpy(stpcpy(named, LAYER_VARIABLE "="), layer);
    settings[kept++] = preload, settings[kept++] = named, settings[kept] = NULL;
    a[environment] = (word)settings;
  }
  return real(a[0], a[1], a[2], a[3], a[4], a[5]);
}

WRAPPER(int, execve, word path, word args, word settings) { return start_program(NEXT(execve), (word[6]){path, args, settings}, 0, 2, false); }
WRAPPER(int, execvpe, word name, word args, word settings) { return start_program(NEXT(execvpe), (word[6]){name, args, settings}, 0, 2, true); }
WRAPPER(int, execv, word path, word args) { return wrap_execve(path, args, (word)environ); }
WRAPPER(int, execvp, word name, word args) { return wrap_execvpe(name, args, (word)environ); }

#define LISTED(name, wrapper, settings)                            \
  WRAPPER(int, name, word program, word first, ...) {              \
    va_list list;                                                  \
    size_t count = 1;                                              \
    va_start(list, first);                                         \
    for (word arg = first; arg; arg = va_arg(list, word)) count++; \
    va_end(list);                                                  \
    word args[count];                                              \
    va_start(list, first);                                         \
    for (size_t i = 0; i < count; i++) args[i] = i ? va_arg(list, word) : first; \
    word environment = settings;                                   \
    va_end(list);                                                  \
    return wrap_##wrapper(program, (word)args, environment);       \
  }
LISTED(execl, execve, (word)environ) LISTED(execlp, execvpe, (word)environ) LISTED(execle, execve, va_arg(list, word))

// These give an error's number, and do not set errno.
static int number(int status) { return status < 0 ? errno : status; }
WRAPPER(int, posix_spawn, PARAMETERS) { return number(start_program(NEXT(posix_spawn), (word[]){a, b, c, d, e, f}, 1, 5, false)); }
WRAPPER(int, posix_spawnp, PARAMETERS) { return number(start_program(NEXT(posix_spawnp), (word[]){a, b, c, d, e, f}, 1, 5, true)); }
ROUTED(posix_spawn_file_actions_addopen, NONE, C, opening(d), ENOENT)
ROUTED(posix_spawn_file_actions_addchdir_np, NONE, B, READ, ENOENT)

__attribute__((noinline)) static const char *route_library(const char *name) {
  struct place p;
  const char *routed = name && strchr(name, '/') ? route(&p, AT_FDCWD, name, READ) : NULL;
  return routed && routed != name ? strdup(routed) : name;
}

// The loader searches the RPATH of dlopen's caller, so this must end in a jump, which leaves no room to free the path.
WRAPPER(word, dlopen, const char *name, int flags) { return NEXT(dlopen)((word)route_library(name), flags, 0, 0, 0, 0); }
