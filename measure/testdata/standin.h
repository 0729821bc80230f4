// What the stand-in drivers share: a GPU made of host memory, whose modules are host libraries.
// STANDIN_MEMORY sets its bytes, and STANDIN_DEVICES how many there are.
#include <dlfcn.h>
#include <elf.h>
#include <malloc.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <string>

namespace standin {

inline long setting(const char* name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }
inline int devices() { return setting("STANDIN_DEVICES", 1); }
inline size_t total() { return setting("STANDIN_MEMORY", 4L << 30); }
constexpr int multiprocessors = 4, resident_blocks = 2, l2_bytes = 1 << 16;

inline size_t used;
inline unsigned launches;
// A fault stays, as in a real context.
inline bool poisoned;

inline void* allocate(size_t size) {
  if (size > total() - used) return nullptr;
  void* p = aligned_alloc(256, (size + 255) / 256 * 256);
  used += malloc_usable_size(p);
  return p;
}

inline void release(void* p) {
  used -= malloc_usable_size(p);
  free(p);
}

// Each load is a new file that stays open, so each module has its own variables.
inline void* load(const void* image) {
  if (strncmp((const char*)image, ELFMAG, SELFMAG)) return nullptr;
  auto* header = (const Elf64_Ehdr*)image;
  int fd = memfd_create("module", 0);
  if (write(fd, image, header->e_shoff + header->e_shnum * header->e_shentsize) < 0) return nullptr;
  char path[40];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  return dlopen(path, RTLD_NOW);
}

inline void* variable(void* module, const char* name, size_t* size) {
  void *p = dlsym(module, name), *symbol;
  Dl_info info;
  if (!p || !dladdr1(p, &info, &symbol, RTLD_DL_SYMENT)) return nullptr;
  *size = ((Elf64_Sym*)symbol)->st_size;
  return p;
}

struct Kernel {
  void (*run)(void*, void*, int);
  void (*place)(unsigned, unsigned, unsigned);
  int max_shared;
  unsigned max_threads = 1024;
};

inline Kernel* kernel(void* module, const char* name) {
  void* run = dlsym(module, name);
  if (!run) return nullptr;
  auto* bound = (const unsigned*)dlsym(module, (std::string(name) + "_max_threads").c_str());
  return new Kernel{(decltype(Kernel::run))run, (decltype(Kernel::place))dlsym(module, "standin_place"), 48 << 10, bound ? *bound : 1024};
}

// Blocks start from a new place each time, so that atomics do not repeat themselves. With STANDIN_FRAGILE
// set, a fault takes the process down, as it does under HIP. While the file STANDIN_STALL is there, a launch
// takes longer than a candidate may.
inline void launch(Kernel* k, unsigned blocks, unsigned threads, void** params) {
  static sigjmp_buf fault;
  struct sigaction ours = {}, theirs;
  ours.sa_flags = SA_ONSTACK;
  ours.sa_handler = [](int) {
    if (!setting("STANDIN_FRAGILE", 0)) siglongjmp(fault, 1);
    dprintf(2, "Memory access fault by GPU\n");
    raise(SIGKILL);
  };
  sigaction(SIGSEGV, &ours, &theirs);
  if (getenv("STANDIN_STALL") && !access(getenv("STANDIN_STALL"), F_OK)) sleep(3);
  launches += 17;
  if (sigsetjmp(fault, 1)) {
    poisoned = true;
  } else {
    for (unsigned b = 0; b < blocks; b++)
      for (unsigned t = 0; t < threads; t++) {
        k->place((b + launches) % blocks, t, threads);
        k->run(*(void**)params[0], *(void**)params[1], *(int*)params[2]);
      }
  }
  sigaction(SIGSEGV, &theirs, nullptr);
}

inline double now_ms() {
  timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e3 + t.tv_nsec * 1e-6;
}

}  // namespace standin
