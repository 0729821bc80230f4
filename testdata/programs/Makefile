NVCCFLAGS := -O3 -arch=native --extended-lambda

graph_copy copy2d mapped_result own_profiler device_graph tiles steady \
launches input written library graph lambdas nodes fragile blocks shapes dozen: %: %.cu column.cuh
	nvcc $(NVCCFLAGS) $< -o $@

other_arch: other_arch.cu
	nvcc -O3 -gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=compute_80 $< -o $@

%.o: %.cu column.cuh
	nvcc $(NVCCFLAGS) -rdc=true -c $< -o $@

linked: linked_main.o linked_other.o
	nvcc $(NVCCFLAGS) $^ -o $@

libplugin.so: plugin.cu column.cuh
	nvcc $(NVCCFLAGS) -shared -Xcompiler -fPIC $< -o $@

host: host.c libplugin.so
	cc $< -o $@ -L. -lplugin -Wl,-rpath,'$$ORIGIN'

mixed: mixed.cu column.cuh
	nvcc $(NVCCFLAGS) $< -o $@ -lnvrtc -lcuda

HALIDE := -std=c++17 -I/usr/include/halide14

halide: halide_generate.cpp halide_main.cpp
	c++ $(HALIDE) halide_generate.cpp -lHalide14 -o generate && ./generate
	c++ $(HALIDE) -O2 halide_main.cpp product.a -ldl -lpthread -o $@
