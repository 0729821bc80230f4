NVCCFLAGS := -O3 -arch=native --extended-lambda

graph lambdas nodes fragile blocks shapes: %: %.cu column.cuh
	nvcc $(NVCCFLAGS) $< -o $@

%.o: %.cu column.cuh
	nvcc $(NVCCFLAGS) -rdc=true -c $< -o $@

linked: linked_main.o linked_other.o
	nvcc $(NVCCFLAGS) $^ -o $@

libplugin.so: plugin.cu column.cuh
	nvcc $(NVCCFLAGS) -shared -Xcompiler -fPIC $< -o $@

host: host.c libplugin.so
	cc $< -o $@ -L. -lplugin -Wl,-rpath,'$$ORIGIN'
