// What the libraries share. It needs no vendor's header.
//
// Each library is one translation unit, which includes its parts in order. No part declares another's functions, so the
// compiler lets it use only the parts before it. What is static is for its own part alone.
#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EXPORT __attribute__((visibility("default")))

void *map_file(const char *path, size_t *size) {
  struct stat info;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return NULL;
  void *data = fstat(file, &info) == 0 && S_ISREG(info.st_mode) ? mmap(NULL, *size = info.st_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  close(file);
  return data == MAP_FAILED ? NULL : data;
}

// It is for a file of the tuner's, and makes its own system calls. A shared library registers its HIP code before any preloaded
// library has started, and one of those may have replaced the C library's functions.
void *map_own_file(const char *path, size_t *size) {
  long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return NULL;
  void *data = (void *)syscall(SYS_mmap, NULL, *size = syscall(SYS_lseek, file, 0L, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0L);
  syscall(SYS_close, file);
  return data == MAP_FAILED ? NULL : data;
}
