// A comment that begins "is" names the kernel of the call on its line, and after a bar says what that call is to become.
#include "RAJA/RAJA.hpp"
#include "force.h"

template <class T> void Force<T>::compute(int n) {
  float sum;
  Kokkos::parallel_for("force", full(0, n), *this);  // is Force<float>/Full<false> | Kokkos::RangePolicy<Full<false>, Kokkos::IndexType<int>, Kokkos::LaunchBounds<64, 3>>(0, n)
  Kokkos::parallel_for("force", full_on_stack(0, n), *this);  // is Force<float>/Full<true> | Kokkos::RangePolicy<Full<true>,
  Kokkos::parallel_reduce("energy", energy(0, n), *this, sum);  // is Force<float>/Energy | Kokkos::RangePolicy<Energy, Kokkos::LaunchBounds<64, 3>>(0, n)
}
template class Force<float>;

void Other::compute() {
#if 1
#endif
  energy policy(1, 32);
  Kokkos::parallel_for("other", policy  // is Other | Kokkos::TeamPolicy<Kokkos::LaunchBounds<64, 3>>(policy)
      .set_chunk_size(4), *this);
}

void shared(float* x) {
  Kokkos::MDRangePolicy<Kokkos::Rank<2>> policy(0, 8);
  Kokkos::parallel_for(  // is lambda #1 in shared | Kokkos::MDRangePolicy<Kokkos::Rank<2>, Kokkos::LaunchBounds<64, 3>>(policy),
      "predict", policy, KOKKOS_LAMBDA(int i) { x[i] = 1; });
  Kokkos::parallel_for("correct", policy, KOKKOS_LAMBDA(int i) { x[i] = 2; });  // is lambda #2 in shared | 3>>(policy),
}

template <class T> struct Fill { T* x; __device__ void operator()(int i) const { x[i] = 3; } };

struct System { int atoms; };

void counts(float* x, int* y, int n, System* system) {
  Fill<float> fill{x};
  for (int i = 0; i<system->atoms; i++) n++;
  Kokkos::parallel_for("fill", n, fill);  // is Fill<float> | Kokkos::RangePolicy<Kokkos::LaunchBounds<64, 3>>(0, n), fill
  Kokkos::parallel_for(n + 1, Fill<int>{y});  // is Fill<int> | (0, n + 1)
  Kokkos::parallel_for("atoms", system->atoms, Fill<long>{});  // is Fill<long> | (0, system->atoms)
  auto body = KOKKOS_LAMBDA(int i) { x[i] = 4; };
  auto bounded = Kokkos::RangePolicy<Kokkos::LaunchBounds<256, 1>>(0, n);
  Kokkos::parallel_for(bounded, body);  // is lambda #1 in counts | (Kokkos::RangePolicy<Kokkos::LaunchBounds<64, 3>>(bounded), body
  Kokkos::deep_copy();
}

template <class Policy> void given(const Policy& range, double* x) {
  Kokkos::parallel_for(range, Fill<double>{x});  // is Fill<double> |
}
template void given(const Kokkos::RangePolicy<Kokkos::Cuda>&, double*);

Kokkos::RangePolicy<Kokkos::Cuda> interior(int from, int to) { return Kokkos::RangePolicy<Kokkos::Cuda>(from + 1, to - 1); }
template <class N> auto upTo(N n) { return Kokkos::RangePolicy<Kokkos::Cuda>(0, n); }

void made(unsigned* x, int n) {
  Kokkos::parallel_for("inside", interior(0, n), KOKKOS_LAMBDA(int i) { x[i] = 7; });  // is lambda #1 in made | 3>>(interior(0, n)),
  Kokkos::parallel_for("most", upTo(n - 1), KOKKOS_LAMBDA(int i) { x[i] = 6; });  // is lambda #2 in made |
}

constexpr int block = 128;
using asynchronous = RAJA::cuda_exec_async<block>;
#ifdef ON_CPU
using portable = RAJA::seq_exec;
#else
using portable = RAJA::cuda_exec<block>;
#endif

void raja(float* x) {
  RAJA::forall<asynchronous>(9, [=] __device__(int i) { x[i] = 5; });  // is lambda #1 in raja | <RAJA::cuda_exec_explicit_async<64, 3>>
  RAJA::forall<RAJA::cuda_exec<block, true>>(9, Fill<char>{});  // is Fill<char> | <RAJA::cuda_exec_explicit<64, 3, true>>
  RAJA::forall<portable>(9, Fill<short>{});  // is Fill<short> |
}
