// What the survey says of the GPUs and the units that a program uses, with a copy of each unit's bundle.

// A GPU is named as the tuner's worker names it. Some cards have no UUID.
static void note_gpu(int device) {
  static _Thread_local int noted = -1;
  char id[17] = "", bus[32] = "", name[256] = "", text[512];
  if (device == noted) return;
  noted = device;
  ASK(hipDeviceGetUuid, (word)id, device), ASK(hipDeviceGetPCIBusId, (word)bus, sizeof bus, device), ASK(hipDeviceGetName, (word)name, sizeof name - 1, device);
  bool has_uuid = strspn(id, "0123456789abcdef") == 16;
  struct target target = target_of(device);
  snprintf(text, sizeof text, "%s-%s %s%.*s", has_uuid ? "GPU" : "PCI", has_uuid ? id : bus, *name ? name : "AMD ", *name ? 0 : (int)strcspn(target.text, ":"), target.text);
  note(&gpus, text);
}

// The bundle is the one that the runtime was given. The target in its file's name tells which entry runs.
static void note_unit(const struct unit *unit, int device) {
  struct path path = in_folder("%016" PRIx64 ".%s.bundle", unit->id, target_of(device).text);
  if (!(unit->replacement ? write_file(path, unit->replacement, unit->replacement_size) : write_file(path, unit->own.data, unit->own.size))) {
    report_failure(in_folder("%d.error", getpid()));
  }
  struct image image = {.id = unit->id, .swapped = unit->replacement, .digest = unit->replacement ? digest_code(&unit->own) : 0};
  Dl_info holder;
  if (dladdr(unit->own.data, &holder) && holder.dli_fname) image.file = strdup(holder.dli_fname);
  for (const struct kernel *k = unit->kernels; k; k = k->next) add_name(&image.lookups, k->symbol);
  pthread_mutex_lock(&image_lock);
  image.next = images, images = CLONE(image);
  pthread_mutex_unlock(&image_lock);
}

// Gives what a launch that is about to be made counts under, or null if its kernel is not known.
struct symbol *symbol_of(const struct launch *launch) {
  struct kernel *k = launch->stub ? kernel_of(launch->stub) : NULL;
  const char *(*name_of)(const void *) = FIND(hipKernelNameRef);
  const char *name = k ? k->loaded_as : launch->function && name_of ? name_of(launch->function) : NULL;
  int device;
  if (!name || !ASK(hipGetDevice, (word)&device)) return NULL;
  note_gpu(device);
  if (k && !atomic_exchange(&k->unit->used, true)) note_unit(k->unit, device);
  pthread_mutex_lock(&survey_lock);
  struct symbol *s = symbol_named(name, k ? k->symbol : name);
  pthread_mutex_unlock(&survey_lock);
  return s;
}
