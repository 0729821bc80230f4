simulate: main.cu gemm.cu
	nvcc -arch=sm_90 main.cu -o $@
