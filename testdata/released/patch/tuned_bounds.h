// Launch bounds from lbtune. Do not edit: `tune export -o` this file to add kernels and targets.
#include <type_traits>
#if defined(__CUDA_ARCH__) && !defined(LBTUNE_TYPE_KEY_1)
#define LBTUNE_TYPE_KEY_1
namespace lbtune {
template <class T, class = void> struct size_of { static constexpr unsigned value = 0; };
template <class T> struct size_of<T, decltype(void(sizeof(T)))> { static constexpr unsigned value = sizeof(T); };
// A number for a list of types, which need not be declared yet, or have names at all.
template <class... T> __host__ __device__ constexpr unsigned type_key() {
  const char* text = __PRETTY_FUNCTION__;
  while (*text && *text != '=') text++;
  unsigned key = 2166136261u;
  for (; *text; text++) {
    const char* at = text;
    for (const char* mark = *at == 'C' ? "CUB_" : "THRUST_"; *mark && *at == *mark; mark++) at++;
    if (at > text && at[-1] == '_' && *at >= '0' && *at <= '9') while (text[1] && *text != ':') text++;
    key = (key ^ (unsigned char)*text) * 16777619u;
  }
  const unsigned sizes[] = {0u, size_of<T>::value...};
  for (unsigned size : sizes) key = (key ^ size) * 16777619u;
  return key % 1000000000u + 1;
}
}  // namespace lbtune
#endif

// __global__ void TUNED_BOUNDS_bare bare(...)
#if !defined(TUNED_BOUNDS_bare) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 800
// bare: chosen by hand, not timed (nvcc 13.0.88)
#define TUNED_BOUNDS_bare __launch_bounds__(128, 3)
#endif
#if !defined(TUNED_BOUNDS_bare) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
// bare: chosen by hand, not timed (nvcc 13.0.88)
#define TUNED_BOUNDS_bare __launch_bounds__(128, 3)
#endif
#ifndef TUNED_BOUNDS_bare
#define TUNED_BOUNDS_bare
#endif

// __global__ void TUNED_BOUNDS_plain plain(...)
#if !defined(TUNED_BOUNDS_plain) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 800
// plain: chosen by hand, not timed (nvcc 13.0.88)
#define TUNED_BOUNDS_plain __launch_bounds__(128, 3)
#endif
#if !defined(TUNED_BOUNDS_plain) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
// plain: chosen by hand, not timed (nvcc 13.0.88)
#define TUNED_BOUNDS_plain __launch_bounds__(128, 3)
#endif
#ifndef TUNED_BOUNDS_plain
#define TUNED_BOUNDS_plain __launch_bounds__(512)
#endif

// __global__ void TUNED_BOUNDS_scan(T, N, M) scan(...)
#if !defined(TUNED_BOUNDS_scan) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 800
// scan<Wide, 1, (Mode)1>: chosen by hand, not timed (nvcc 13.0.88)
// scan<int, 1, (Mode)1>: chosen by hand, not timed (nvcc 13.0.88)
// scan<int, 2, (Mode)0>: chosen by hand, not timed (nvcc 13.0.88)
#define TUNED_BOUNDS_scan(T, N, M) __launch_bounds__( \
    ((N) == 1 && (long long)(M) == (long long)1ULL && ::lbtune::type_key<T>() == 813450607 ? 128 : \
     ::std::is_same<T, int>::value && (N) == 1 && (long long)(M) == (long long)1ULL ? 128 : \
     ::std::is_same<T, int>::value && (N) == 2 && (long long)(M) == (long long)0ULL ? 128 : \
     (256)), \
    ((N) == 1 && (long long)(M) == (long long)1ULL && ::lbtune::type_key<T>() == 813450607 ? 3 : \
     ::std::is_same<T, int>::value && (N) == 1 && (long long)(M) == (long long)1ULL ? 3 : \
     ::std::is_same<T, int>::value && (N) == 2 && (long long)(M) == (long long)0ULL ? 3 : \
     (2)))
#endif
#if !defined(TUNED_BOUNDS_scan) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
// scan<Wide, 1, (Mode)1>: chosen by hand, not timed (nvcc 13.0.88)
// scan<int, 1, (Mode)1>: chosen by hand, not timed (nvcc 13.0.88)
// scan<int, 2, (Mode)0>: chosen by hand, not timed (nvcc 13.0.88)
#define TUNED_BOUNDS_scan(T, N, M) __launch_bounds__( \
    ((N) == 1 && (long long)(M) == (long long)1ULL && ::lbtune::type_key<T>() == 813450607 ? 128 : \
     ::std::is_same<T, int>::value && (N) == 1 && (long long)(M) == (long long)1ULL ? 128 : \
     ::std::is_same<T, int>::value && (N) == 2 && (long long)(M) == (long long)0ULL ? 128 : \
     (256)), \
    ((N) == 1 && (long long)(M) == (long long)1ULL && ::lbtune::type_key<T>() == 813450607 ? 3 : \
     ::std::is_same<T, int>::value && (N) == 1 && (long long)(M) == (long long)1ULL ? 3 : \
     ::std::is_same<T, int>::value && (N) == 2 && (long long)(M) == (long long)0ULL ? 3 : \
     (2)))
#endif
#ifndef TUNED_BOUNDS_scan
#define TUNED_BOUNDS_scan(T, N, M) __launch_bounds__(256)
#endif

// clang-format off
// lbtune-record-1 {"macro":"TUNED_BOUNDS_bare","kernel":"bare","targets":[{"arch":"compute_80","file":"k.cu","bounds":[{"kernel":"bare","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"}]},{"arch":"compute_90","file":"k.cu","bounds":[{"kernel":"bare","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"}]}]}
// lbtune-record-1 {"macro":"TUNED_BOUNDS_plain","kernel":"plain","max_threads":"512","targets":[{"arch":"compute_80","file":"k.cu","bounds":[{"kernel":"plain","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"}]},{"arch":"compute_90","file":"k.cu","bounds":[{"kernel":"plain","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"}]}]}
// lbtune-record-1 {"macro":"TUNED_BOUNDS_scan","kernel":"scan","args":["T","N","M"],"max_threads":"256","targets":[{"arch":"compute_80","file":"k.cu","own":["256","2"],"bounds":[{"kernel":"scan<Wide, 1, (Mode)1>","when":"(N) == 1 && (long long)(M) == (long long)1ULL && ::lbtune::type_key<T>() == 813450607","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"},{"kernel":"scan<int, 1, (Mode)1>","when":"::std::is_same<T, int>::value && (N) == 1 && (long long)(M) == (long long)1ULL","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"},{"kernel":"scan<int, 2, (Mode)0>","when":"::std::is_same<T, int>::value && (N) == 2 && (long long)(M) == (long long)0ULL","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"}]},{"arch":"compute_90","file":"k.cu","own":["256","2"],"bounds":[{"kernel":"scan<Wide, 1, (Mode)1>","when":"(N) == 1 && (long long)(M) == (long long)1ULL && ::lbtune::type_key<T>() == 813450607","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"},{"kernel":"scan<int, 1, (Mode)1>","when":"::std::is_same<T, int>::value && (N) == 1 && (long long)(M) == (long long)1ULL","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"},{"kernel":"scan<int, 2, (Mode)0>","when":"::std::is_same<T, int>::value && (N) == 2 && (long long)(M) == (long long)0ULL","max_threads":128,"min":3,"evidence":"chosen by hand, not timed (nvcc 13.0.88)"}]}]}
