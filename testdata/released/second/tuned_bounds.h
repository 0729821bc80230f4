// Launch bounds from lbtune. Do not edit: `tune export -o` this file to add kernels and targets.
#include <type_traits>

// __global__ void TUNED_BOUNDS_bare bare(...)
#if !defined(TUNED_BOUNDS_bare) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
// bare: chosen by hand, not timed (nvcc 13.0.88)
#define TUNED_BOUNDS_bare __launch_bounds__(128, 3)
#endif
#ifndef TUNED_BOUNDS_bare
#define TUNED_BOUNDS_bare
#endif

// __global__ void TUNED_BOUNDS_plain plain(...)
#if !defined(TUNED_BOUNDS_plain) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
// plain: chosen by hand, not timed (nvcc 13.0.88)
#define TUNED_BOUNDS_plain __launch_bounds__(128, 3)
#endif
#ifndef TUNED_BOUNDS_plain
#define TUNED_BOUNDS_plain __launch_bounds__(512, 2)
#endif

// __global__ void TUNED_BOUNDS_scan(T, N, M) scan(...)
#if !defined(TUNED_BOUNDS_scan) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
// scan<int, 1, (Mode)1>: chosen by hand, not timed (nvcc 13.0.88)
#define TUNED_BOUNDS_scan(T, N, M) __launch_bounds__( \
    (std::is_same<T, int>::value && N == 1 && M == Mode::fast ? 128 : \
     (256)), \
    (std::is_same<T, int>::value && N == 1 && M == Mode::fast ? 3 : \
     (2)))
#endif
#ifndef TUNED_BOUNDS_scan
#define TUNED_BOUNDS_scan(T, N, M) __launch_bounds__(256, 2)
#endif

// clang-format off
// lbtune-record-2 {"macro":"TUNED_BOUNDS_bare","kernel":"bare","otherwise":[{"attribute":""}],"targets":[{"arch":"compute_90","file":"k.cu","own":["",""],"bounds":[{"kernel":"bare","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"}]}]}
// lbtune-record-2 {"macro":"TUNED_BOUNDS_plain","kernel":"plain","otherwise":[{"attribute":"__launch_bounds__(512, 2)"}],"targets":[{"arch":"compute_90","file":"k.cu","own":["512","2"],"bounds":[{"kernel":"plain","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"}]}]}
// lbtune-record-2 {"macro":"TUNED_BOUNDS_scan","kernel":"scan","args":["T","N","M"],"otherwise":[{"attribute":"__launch_bounds__(256, 2)"}],"targets":[{"arch":"compute_90","file":"k.cu","own":["256","2"],"bounds":[{"kernel":"scan<int, 1, (Mode)1>","when":"std::is_same<T, int>::value && N == 1 && M == Mode::fast","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"}]}]}
