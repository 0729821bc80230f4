// What the three libraries share. It needs no CUDA header.
#pragma once

#define _GNU_SOURCE
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define EXPORT __attribute__((visibility("default")))

// hash.c

uint64_t xxh64(const void *data, size_t size);

// identity.c: what a program hands to the driver.

enum form { FATBIN, CUBIN, PTX };
struct code {
  const char *data;
  size_t size;
  enum form form;
  bool mapped;
};

void *map_file(const char *path, size_t *size);
bool open_code(struct code *code, const void *image_or_path, bool from_file);
void close_code(struct code *code);
uint64_t identify(const struct code *code);
uint64_t digest_code(const struct code *code);

// record.c: the log of a process's calls of compilers. calls.go reads it, and says what each event holds.

#define CATCH_VARIABLE "LBTUNE_CATCH_FOLDER"

void record(const char *folder, const char *event, uint64_t handle, uint64_t number, const char *name, const void *data, size_t size);
void record_file(const char *folder, const char *event, uint64_t handle, uint64_t number, const char *path);
void record_begin(const char *folder, uint64_t handle, const char *tool, const char *path);
