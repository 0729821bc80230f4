// How an image is known again in another run.

#define WRAPPER_MAGIC 0x466243b1
#define FATBIN_MAGIC 0xba55ed50
#define END_BYTES ((size_t)64 << 10)

// What a program hands to the driver.
struct code {
  const char *data;
  size_t size;
  enum { FATBIN, CUBIN, PTX } form;
  bool mapped;
};

static bool has_magic(const char *data, uint32_t magic) { return strncmp(data, (const char *)&magic, sizeof magic) == 0; }

static bool is_cubin(const char *data) {
  const Elf64_Ehdr *elf = (const void *)data;
  return strncmp(data, ELFMAG, SELFMAG) == 0 && data[EI_CLASS] == ELFCLASS64 && elf->e_machine == EM_CUDA && elf->e_shentsize == sizeof(Elf64_Shdr);
}

// The header of a damaged image may claim more than is there. The driver is left to refuse that one.
static bool is_mapped(const char *data, size_t size) {
  size_t before = (uintptr_t)data % sysconf(_SC_PAGESIZE);
  if (size > PTRDIFF_MAX) return false;
  int saved = errno;
  bool mapped = msync((void *)(data - before), before + size, MS_ASYNC) == 0 || errno != ENOMEM;
  errno = saved;
  return mapped;
}

// An image in memory does not come with its size. Whatever is neither a fatbin nor a cubin is read as text, as the driver does.
bool open_code(struct code *code, const void *given, bool from_file) {
  *code = (struct code){.data = given, .mapped = from_file};
  if (given && from_file) code->data = map_file(given, &code->size);
  else if (given && has_magic(given, WRAPPER_MAGIC)) code->data = ((const char *const *)given)[1];
  if (!code->data) return false;
  code->form = is_cubin(code->data) ? CUBIN : has_magic(code->data, FATBIN_MAGIC) ? FATBIN : PTX;
  if (from_file) return true;
  const Elf64_Ehdr *elf = (const void *)code->data;
  const struct { uint32_t magic; uint16_t version, header_bytes; uint64_t bytes; } *fatbin = (const void *)code->data;
  code->size = code->form == CUBIN    ? elf->e_shoff + (size_t)elf->e_shnum * elf->e_shentsize
               : code->form == FATBIN ? fatbin->header_bytes + fatbin->bytes
                                      : strlen(code->data);
  return is_mapped(code->data, code->size);
}

void close_code(struct code *code) {
  if (code->mapped) munmap((void *)code->data, code->size);
}

static bool within(const struct code *code, uint64_t offset, uint64_t size) { return offset <= code->size && size <= code->size - offset; }

// A cubin's line tables and notes are left out, since they name the folders that it was compiled in.
uint64_t digest_code(const struct code *code) {
  const Elf64_Ehdr *elf = (const void *)code->data;
  if (code->form != CUBIN || !within(code, elf->e_shoff, elf->e_shnum * sizeof(Elf64_Shdr)) || elf->e_shstrndx >= elf->e_shnum) return xxh64(code->data, code->size);
  const Elf64_Shdr *sections = (const void *)(code->data + elf->e_shoff), *names = &sections[elf->e_shstrndx];
  uint64_t sum = elf->e_flags;
  for (const Elf64_Shdr *s = sections; s < sections + elf->e_shnum; s++) {
    const char *name = within(code, names->sh_offset, names->sh_size) && s->sh_name < names->sh_size ? code->data + names->sh_offset + s->sh_name : "";
    size_t length = *name ? strnlen(name, names->sh_size - s->sh_name) : 0;
    if (s->sh_type == SHT_NOTE || memmem(name, length, ".debug_", 7) || memmem(name, length, ".nv_debug_", 10)) continue;
    bool stored = s->sh_type != SHT_NOBITS && within(code, s->sh_offset, s->sh_size);
    sum = xxh64((uint64_t[]){sum, s->sh_type, s->sh_flags, s->sh_size, stored ? xxh64(code->data + s->sh_offset, s->sh_size) : 0}, 5 * sizeof(uint64_t));
  }
  return sum;
}

// A framework loads gigabytes of fatbins that it never uses, so only the two ends of a large one are read.
uint64_t identify(const struct code *code) {
  if (code->form != FATBIN) return digest_code(code);
  size_t end = code->size < END_BYTES ? code->size : END_BYTES;
  return xxh64((uint64_t[]){code->size, xxh64(code->data, end), xxh64(code->data + code->size - end, end)}, 3 * sizeof(uint64_t));
}
