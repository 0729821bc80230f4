// The runtime's launch calls. The library's own part gives begin_launch, which may change the stub, and end_launch.

#define LAUNCH(name, described, ...)                       \
  {                                                        \
    __typeof__(name) *real = REAL(name);                   \
    if (!real) return NOT_SUPPORTED;                       \
    struct launch launch = described;                      \
    begin_launch(&launch);                                 \
    return end_launch(&launch, real(__VA_ARGS__));         \
  }

#define BY_STUB(stream, cooperative) ((struct launch){stub, NULL, shape_of(grid, block, shared_bytes), stream, cooperative})
#define PLAIN(name, size_type, default_stream, cooperative)                                              \
  EXPORT int name(const void *stub, dim3 grid, dim3 block, void **args, size_type shared_bytes, word stream) \
      LAUNCH(name, BY_STUB(stream ?: default_stream, cooperative), launch.stub, grid, block, args, shared_bytes, stream)
PLAIN(hipLaunchKernel, size_t, 0, false)
PLAIN(hipLaunchKernel_spt, size_t, STREAM_PER_THREAD, false)
PLAIN(hipLaunchCooperativeKernel, unsigned, 0, true)
PLAIN(hipLaunchCooperativeKernel_spt, unsigned, STREAM_PER_THREAD, true)

EXPORT int hipExtLaunchKernel(const void *stub, dim3 grid, dim3 block, void **args, size_t shared_bytes, word stream, word start, word stop, int flags)
    LAUNCH(hipExtLaunchKernel, BY_STUB(stream, false), launch.stub, grid, block, args, shared_bytes, stream, start, stop, flags)

EXPORT int hipLaunchKernelExC(const struct config *config, const void *stub, void **args)
    LAUNCH(hipLaunchKernelExC, launch_of_config(stub, config), config, launch.stub, args)

#define BY_FUNCTION(name, cooperative)                                                                                                          \
  EXPORT int name(const void *f, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y, unsigned z, unsigned shared_bytes, word stream, \
                  void **args, void **extra)                                                                                                    \
      LAUNCH(name, ((struct launch){NULL, f, {{gx, gy, gz}, {x, y, z}, shared_bytes}, stream, cooperative}), f, gx, gy, gz, x, y, z, shared_bytes, stream, args, extra)
BY_FUNCTION(hipModuleLaunchKernel, false)
BY_FUNCTION(hipModuleLaunchCooperativeKernel, true)
