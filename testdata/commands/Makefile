OUT ?= .
ARCH ?= native

$(OUT)/column_dot: main.cu
	nvcc -O3 -arch=$(ARCH) $(if $(TUNE_HEADER),-include "$(TUNE_HEADER)") -o "$@" main.cu
