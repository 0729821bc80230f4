// Stands in for Kokkos: the names and shapes of the templates that a kernel's symbol is made of.
#pragma once
#define KOKKOS_LAMBDA [=] __device__
namespace Kokkos {
struct Cuda {};
template <int> struct Rank {};
template <class> struct IndexType {};
template <unsigned T = 0, unsigned B = 0> struct LaunchBounds {};

template <class... P> struct Traits { using tag = void; static constexpr unsigned threads = 0, blocks = 0; };
template <class Tag, class... P> struct Traits<Tag, P...> : Traits<P...> { using tag = Tag; };
template <class... P> struct Traits<Cuda, P...> : Traits<P...> {};
template <int N, class... P> struct Traits<Rank<N>, P...> : Traits<P...> {};
template <class I, class... P> struct Traits<IndexType<I>, P...> : Traits<P...> {};
template <unsigned T, unsigned B, class... P> struct Traits<LaunchBounds<T, B>, P...> : Traits<P...> { static constexpr unsigned threads = T, blocks = B; };

#define POLICY(Name) \
  template <class... P> struct Name : Traits<P...> { \
    Name(int, int) {} \
    template <class... Q> Name(const Name<Q...>&) {} \
    Name& set_chunk_size(int) { return *this; } \
  };
POLICY(RangePolicy) POLICY(MDRangePolicy) POLICY(TeamPolicy)

namespace Impl {
template <class F, class Tag> __device__ void run(const F& f, Tag* tag) { f(*tag, threadIdx.x); }
template <class F> __device__ void run(const F& f, void*) { f(threadIdx.x); }
template <class F, class Reducer> struct CombinedFunctorReducer : F {};
template <class F, class P, class Space> struct ParallelFor { F f; using tag = typename P::tag; };
template <class F, class P, class Space> struct ParallelReduce { F f; using tag = typename P::tag; };
template <class D> __global__ static void cuda_parallel_launch_local_memory(const D d) { run(d.f, (typename D::tag*)&d); }
template <class D, unsigned T, unsigned B>
__global__ __launch_bounds__(T, B) static void cuda_parallel_launch_local_memory(const D d) { run(d.f, (typename D::tag*)&d); }
template <class P, class D> void launch(D d) {
  if constexpr (P::threads > 0) cuda_parallel_launch_local_memory<D, P::threads, P::blocks><<<1, 32>>>(d);
  else cuda_parallel_launch_local_memory<D><<<1, 32>>>(d);
}
struct ViewFill { __device__ void operator()(int) const {} };
}

template <class P, class F> void parallel_for(const char*, const P&, const F& f) { Impl::launch<P>(Impl::ParallelFor<F, P, Cuda>{f}); }
template <class F> void parallel_for(const char* label, int n, const F& f) { parallel_for(label, RangePolicy<Cuda>(0, n), f); }
template <class P, class F> void parallel_for(const P& p, const F& f) { parallel_for("", p, f); }
template <class P, class F> void parallel_reduce(const char*, const P&, const F& f, float&) {
  Impl::launch<P>(Impl::ParallelReduce<Impl::CombinedFunctorReducer<F, float>, P, Cuda>{{f}});
}
inline void deep_copy() { parallel_for(1, Impl::ViewFill{}); }
}
