// Stands in for RAJA: the names and shapes of the templates that a kernel's symbol is made of.
#pragma once
namespace RAJA {
namespace policy::cuda {
template <int T, int B, bool Async> struct cuda_exec_explicit { static constexpr int threads = T, blocks = B; };
template <class P, class Body> __global__ __launch_bounds__(P::threads, P::blocks) void forallp_cuda_kernel(Body body) { body(threadIdx.x); }
}
template <int T, int B, bool Async = false> using cuda_exec_explicit = policy::cuda::cuda_exec_explicit<T, B, Async>;
template <int T, int B> using cuda_exec_explicit_async = cuda_exec_explicit<T, B, true>;
template <int T, bool Async = false> using cuda_exec = cuda_exec_explicit<T, 1, Async>;
template <int T> using cuda_exec_async = cuda_exec<T, true>;
template <class P, class Body> void forall(int, Body body) { policy::cuda::forallp_cuda_kernel<P><<<1, P::threads>>>(body); }
}
