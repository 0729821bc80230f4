// The library that LD_AUDIT names during a survey. It logs what a program gives to NVRTC, NVVM and nvJitLink and gets from
// them, and the files of any process that is ptxas. The loader shows it each library before anything is bound to that.
// It has a C library of its own, of which only plain string functions and system calls are safe in the program's threads.
#define _GNU_SOURCE
#include <fcntl.h>

// Only the program's own open sees the files that the run has written (package overlay).
static int (*program_open)(const char *, int, ...) = open;
#define open program_open

#include "../common.h"

#include <link.h>

#include "../record.c"

typedef uintptr_t word;
// No watched function has more arguments, and all are integers or pointers.
typedef int function(word, word, word, word, word, word);

enum action { CREATE_NVRTC, CREATE_NVVM, CREATE_LINK, ADD_NAME, ADD_MODULE, ADD_LAZY_MODULE, ADD_DATA, ADD_FILE, COMPILE, SIZE, OUTPUT };

// The function that gives an output's size comes just before the one that gives the output.
static const struct watched { const char *name; enum action action; } watched[] = {
    {"nvrtcCreateProgram", CREATE_NVRTC}, {"nvrtcAddNameExpression", ADD_NAME}, {"nvrtcCompileProgram", COMPILE},
    {"nvrtcGetPTXSize", SIZE}, {"nvrtcGetPTX", OUTPUT}, {"nvrtcGetCUBINSize", SIZE}, {"nvrtcGetCUBIN", OUTPUT},
    {"nvrtcGetLTOIRSize", SIZE}, {"nvrtcGetLTOIR", OUTPUT},
    {"nvvmCreateProgram", CREATE_NVVM}, {"nvvmAddModuleToProgram", ADD_MODULE}, {"nvvmLazyAddModuleToProgram", ADD_LAZY_MODULE},
    {"nvvmCompileProgram", COMPILE}, {"nvvmGetCompiledResultSize", SIZE}, {"nvvmGetCompiledResult", OUTPUT},
    {"nvJitLinkCreate", CREATE_LINK}, {"nvJitLinkAddData", ADD_DATA}, {"nvJitLinkAddFile", ADD_FILE},
    {"nvJitLinkGetLinkedCubinSize", SIZE}, {"nvJitLinkGetLinkedCubin", OUTPUT},
};

// A binding is one watched function of one library. A process may have several versions of a library.
static struct binding {
  const struct watched *watched;
  const char *library;
  function *_Atomic real;
} bindings[256];
static atomic_size_t binding_count;
static char folder[PATH_MAX];

static void record_text(const char *event, word handle, word name, word text) {
  record(folder, event, handle, 0, (const char *)name, (const char *)text, text ? strlen((const char *)text) : 0);
}

static void record_options(word handle, int count, word options) {
  for (int i = 0; i < count; i++) record_text("option", handle, ((word *)options)[i], 0);
}

static size_t output_size(const struct binding *output, word handle) {
  size_t size = 0;
  for (const struct binding *b = bindings; b < bindings + COUNT(bindings); b++) {
    if (b->real && b->watched == output->watched - 1 && b->library == output->library && b->real(handle, (word)&size, 0, 0, 0, 0) == 0) break;
  }
  return size;
}

// Only a call that succeeded is logged, so its arguments are sound.
__attribute__((noinline)) static int intercept(const struct binding *binding, word a, word b, word c, word d, word e, word f) {
  int status = binding->real(a, b, c, d, e, f);
  if (status != 0) return status;
  switch (binding->watched->action) {
  case CREATE_NVRTC:
    record_begin(folder, a = *(word *)a, "NVRTC", binding->library);
    record_text("source", a, c, b);
    for (int i = 0; i < (int)d; i++) record_text("header", a, ((word *)f)[i], ((word *)e)[i]);
    break;
  case CREATE_NVVM: record_begin(folder, *(word *)a, "NVVM", binding->library); break;
  case CREATE_LINK:
    record_begin(folder, a = *(word *)a, "nvJitLink", binding->library);
    record_options(a, b, c);
    break;
  case ADD_NAME: record_text("name", a, b, 0); break;
  case ADD_MODULE: record(folder, "module", a, 0, (const char *)d, (void *)b, c); break;
  case ADD_LAZY_MODULE: record(folder, "lazy", a, 0, (const char *)d, (void *)b, c); break;
  case ADD_DATA: record(folder, "input", a, (uint32_t)b, (const char *)e, (void *)c, d); break;
  case ADD_FILE: record_file(folder, "input", a, (uint32_t)b, (const char *)c); break;
  case COMPILE:
    record_text("compile", a, 0, 0);
    record_options(a, b, c);
    break;
  case OUTPUT: record(folder, "output", a, 0, NULL, (void *)b, output_size(binding, a)); break;
  case SIZE: break;
  }
  return status;
}

#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_OCTAL(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) SIXTY_FOUR(X, 03)
#define DEFINE(n) static int stub##n(word a, word b, word c, word d, word e, word f) { return intercept(&bindings[n], a, b, c, d, e, f); }
#define LIST(n) stub##n,
EACH_OCTAL(DEFINE)
static function *const stubs[COUNT(bindings)] = {EACH_OCTAL(LIST)};

static const char *base_name(const char *path) { return strrchr(path, '/') ? strrchr(path, '/') + 1 : path; }

EXPORT unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

// nvJitLink's header turns nvJitLinkCreate into __nvJitLinkCreate_13_0.
static bool is_named(const char *symbol, const char *name) {
  symbol += strspn(symbol, "_");
  return strncmp(symbol, name, strlen(name)) == 0 && (symbol[strlen(name)] == 0 || symbol[strlen(name)] == '_');
}

static function *stub_for(function *real, const char *name, const char *library) {
  for (const struct watched *w = watched; w < watched + COUNT(watched); w++) {
    if (!is_named(name, w->name)) continue;
    size_t i = 0;
    while (i < COUNT(bindings) && !(bindings[i].real == real && bindings[i].watched == w)) i++;
    if (i == COUNT(bindings) && (i = binding_count++) >= COUNT(bindings)) break;
    bindings[i].watched = w, bindings[i].library = library, bindings[i].real = real;
    return stubs[i];
  }
  return real;
}

// It points a compiler's symbols at the stubs. That serves every way to bind them, whereas the loader reports only some:
// not those of code that is built with -fno-plt, for one.
static void redirect(const struct link_map *library, const char *file) {
  const Elf64_Ehdr *header = (const void *)file;
  const Elf64_Phdr *segments = (const void *)(file + header->e_phoff);
  const Elf64_Shdr *sections = (const void *)(file + header->e_shoff), *table = sections;
  while (table < sections + header->e_shnum && table->sh_type != SHT_DYNSYM) table++;
  if (table == sections + header->e_shnum) return;
  int access = PROT_READ;
  for (const Elf64_Phdr *s = segments; s < segments + header->e_phnum; s++) {
    if (s->p_type == PT_LOAD && table->sh_addr - s->p_vaddr < s->p_memsz) access |= (s->p_flags & PF_X ? PROT_EXEC : 0) | (s->p_flags & PF_W ? PROT_WRITE : 0);
  }
  Elf64_Sym *symbols = (void *)(library->l_addr + table->sh_addr), *end = symbols + table->sh_size / sizeof *symbols;
  char *pages = (char *)((word)symbols & -(word)getpagesize());
  if (mprotect(pages, (char *)end - pages, access | PROT_WRITE) != 0) return;
  for (Elf64_Sym *s = symbols; s < end; s++) {
    if (s->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(s->st_info) != STT_FUNC) continue;
    const char *name = file + sections[table->sh_link].sh_offset + s->st_name;
    s->st_value = (word)stub_for((function *)(library->l_addr + s->st_value), name, library->l_name) - library->l_addr;
  }
  mprotect(pages, (char *)end - pages, access);
}

static struct link_map *program;

// A cookie says whether a library is a compiler.
EXPORT unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie) {
  if (!program && space == LM_ID_BASE) program = map;
  const char *name = base_name(map->l_name);
  *cookie = *folder && (strstr(name, "libnvrtc") || strstr(name, "libnvvm") || strstr(name, "libnvJitLink"));
  size_t size;
  char *file = *cookie ? map_file(map->l_name, &size) : NULL;
  if (file) redirect(map, file), munmap(file, size);
  return *cookie ? LA_FLG_BINDFROM | LA_FLG_BINDTO : 0;
}

// A compiler's calls of itself, or of another, are not the program's.
EXPORT uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to, unsigned *flags, const char *name) {
  (void)index, (void)to, (void)name;
  *flags |= LA_SYMB_NOPLTENTER | LA_SYMB_NOPLTEXIT;
  for (size_t i = 0; *from && i < COUNT(stubs); i++) {
    if (symbol->st_value == (word)stubs[i]) return (word)bindings[i].real;
  }
  return symbol->st_value;
}

static char **ptxas_arguments, ptxas_output[PATH_MAX];

static bool is_readable(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  return file >= 0 && close(file) == 0;
}

// ptxas cuts its arguments up in place, so they are read before it starts.
static void record_ptxas(char **word) {
  char self[PATH_MAX] = "";
  if (readlink("/proc/self/exe", self, sizeof self - 1) <= 0) return;
  const char *output = "";
  record_begin(folder, 0, "ptxas", self);
  for (; *word; word++) {
    if ((strcmp(*word, "-o") == 0 || strcmp(*word, "--output-file") == 0) && word[1]) output = *++word;
    else if (strncmp(*word, "-o=", 3) == 0 || strncmp(*word, "--output-file=", 14) == 0) output = strchr(*word, '=') + 1;
    else if (**word != '-' && is_readable(*word)) record_file(folder, "input", 0, 0, *word);
    else record(folder, "option", 0, 0, *word, NULL, 0);
  }
  if (strlen(output) < sizeof ptxas_output) strcpy(ptxas_output, output);
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment) {
  const char prefix[] = CATCH_VARIABLE "=";
  for (; *environment; environment++) {
    if (strncmp(*environment, prefix, sizeof prefix - 1) == 0 && strlen(*environment) < sizeof folder) strcpy(folder, *environment + sizeof prefix - 1);
  }
  if (*folder && argc > 2 && strncmp(base_name(argv[0]), "ptxas", 5) == 0) ptxas_arguments = argv + 1;
}

// The program's libraries are ready, and its main is next.
EXPORT void la_preinit(uintptr_t *cookie) {
  (void)cookie;
  program_open = dlsym(program, "open") ?: program_open;
  if (ptxas_arguments) record_ptxas(ptxas_arguments);
}

__attribute__((destructor)) static void finish(void) {
  if (*ptxas_output) record_file(folder, "output", 0, 0, ptxas_output);
}
