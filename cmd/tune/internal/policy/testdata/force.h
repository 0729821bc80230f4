#if !defined(FORCE_H)
#define FORCE_H
#include "Kokkos_Core.hpp"

template <class T> struct Base { T* x; };

template <class T> class Force : public Base<T> {
 public:
  template <bool Stack> struct Full {};
  struct Energy {};
  typedef Kokkos::RangePolicy<Full<false>, Kokkos::IndexType<int> > full;
  typedef Kokkos::RangePolicy<Full<true>, Kokkos::IndexType<int> > full_on_stack;
  using energy = Kokkos::RangePolicy<Energy>;
  void compute(int n);
  template <class Tag> __device__ void operator()(Tag, int i) const { this->x[i] = 1; }
};

struct Other {
  using energy = Kokkos::TeamPolicy<>;
  __device__ void operator()(int) const {}
  void compute();
};
#endif
