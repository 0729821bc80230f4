// The driver's part of the log of compilations: the PTX that it is given, what its linker is given, and each bare cubin's
// hash, by which the tuner finds the compiler that made it.

const CUpti_CallbackId linker_calls[] = {CALL(cuLinkCreate_v2), CALL(cuLinkAddData_v2), CALL(cuLinkAddFile_v2), CALL(cuLinkComplete), 0};

// Only the options that change the code are logged, in the spelling of ptxas.
static void record_options(uint64_t handle, unsigned count, const CUjit_option *options, void *const *values) {
  for (unsigned i = 0; i < count; i++) {
    unsigned value = (uintptr_t)values[i];
    char text[64] = "";
    switch ((int)options[i]) {
    case CU_JIT_MAX_REGISTERS: if (value) snprintf(text, sizeof text, "--maxrregcount=%u", value); break;
    case CU_JIT_OPTIMIZATION_LEVEL: if (value < 3) snprintf(text, sizeof text, "--opt-level=%u", value); break;
    case CU_JIT_GENERATE_DEBUG_INFO: if (value) strcpy(text, "--device-debug"); break;
    case CU_JIT_GENERATE_LINE_INFO: if (value) strcpy(text, "--generate-line-info"); break;
    case CU_JIT_CACHE_MODE: if (value) strcpy(text, value == CU_JIT_CACHE_OPTION_CG ? "--def-load-cache=cg" : "--def-load-cache=ca"); break;
    case CU_JIT_MIN_CTA_PER_SM: if (value) snprintf(text, sizeof text, "--minnctapersm=%u", value); break;
    case CU_JIT_MAX_THREADS_PER_BLOCK: if (value) snprintf(text, sizeof text, "--maxntid=%u", value); break;
    }
    if (*text) record(folder, "option", handle, 0, text, NULL, 0);
  }
}

static void begin_driver_call(uint64_t handle, const char *tool) {
  Dl_info library;
  record_begin(folder, handle, tool, dladdr(driver.cuCtxGetDevice, &library) ? library.dli_fname : "");
}

void record_load(CUpti_CallbackId call, const void *params, const struct code *code, uint64_t id) {
  if (code->form == FATBIN || !getenv(CATCH_VARIABLE)) return;
  if (code->form == CUBIN) return record(folder, "cubin", id, code->size, NULL, &(uint64_t){xxh64(code->data, code->size)}, sizeof(uint64_t));
  begin_driver_call(id, "driver");
  if (call == CALL(cuModuleLoadDataEx)) {
    const cuModuleLoadDataEx_params *p = params;
    record_options(id, p->numOptions, p->options, p->optionValues);
  } else if (call == CALL(cuLibraryLoadData) || call == CALL(cuLibraryLoadFromFile)) {
    const cuLibraryLoadData_params *p = params; // the two begin alike
    record_options(id, p->numJitOptions, p->jitOptions, p->jitOptionsValues);
  }
  record(folder, "input", id, CU_JIT_INPUT_PTX, NULL, code->data, code->size);
}

// The call has succeeded.
void on_linker_call(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  if (!getenv(CATCH_VARIABLE)) return;
  if (id == CALL(cuLinkCreate_v2)) {
    const cuLinkCreate_v2_params *p = call->functionParams;
    begin_driver_call((uintptr_t)*p->stateOut, "driver-linker");
    record_options((uintptr_t)*p->stateOut, p->numOptions, p->options, p->optionValues);
  } else if (id == CALL(cuLinkAddData_v2)) {
    const cuLinkAddData_v2_params *p = call->functionParams;
    record(folder, "input", (uintptr_t)p->state, p->type, p->name, p->data, p->size);
    record_options((uintptr_t)p->state, p->numOptions, p->options, p->optionValues);
  } else if (id == CALL(cuLinkAddFile_v2)) {
    const cuLinkAddFile_v2_params *p = call->functionParams;
    record_file(folder, "input", (uintptr_t)p->state, p->type, p->path);
  } else {
    const cuLinkComplete_params *p = call->functionParams;
    if (p->cubinOut && p->sizeOut) record(folder, "output", (uintptr_t)p->state, 0, NULL, *p->cubinOut, *p->sizeOut);
  }
}
