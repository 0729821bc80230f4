// Kernels for the pinned patch and header.
enum class Mode { slow, fast };
struct Wide { double x[4]; };

__global__ void __launch_bounds__(512, 2) plain(int* x) { *x = 1; }

__global__ void bare(int* x) { *x = 2; }

template <class T, int N, Mode M>
__global__ void __launch_bounds__(256, 2) scan(T* x) { x[N] = T(); }
template __global__ void scan<int, 1, Mode::fast>(int*);
template __global__ void scan<int, 2, Mode::slow>(int*);
template __global__ void scan<Wide, 1, Mode::fast>(Wide*);
