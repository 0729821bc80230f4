// Compiles the text of its first argument with NVRTC, under the options that follow, and prints the log and the PTX.
#include <nvrtc.h>
#include <stdio.h>

int main(int argc, const char** argv) {
  static char text[1 << 22];
  nvrtcProgram program;
  nvrtcCreateProgram(&program, argv[1], "k.cu", 0, NULL, NULL);
  nvrtcResult result = nvrtcCompileProgram(program, argc - 2, argv + 2);
  if (nvrtcGetProgramLog(program, text) == NVRTC_SUCCESS) puts(text);
  if (nvrtcGetPTX(program, text) == NVRTC_SUCCESS) puts(text);
  return result != NVRTC_SUCCESS;
}
