# The sizes and values below are guesses: set them to what your program launches.
source: k.cu
kernel: k
arch: [sm_90]
workloads:
  - name: default
    vars: {n: 1024}  # choose: the size of the problem
    block: [256]
    grid: [(n + 255) / 256]  # choose: the blocks to launch
    shared_bytes: 0  # choose, if the kernel has extern __shared__ memory
    args:  # choose: each count and value
      - {name: out, type: float32, count: n}  # float* (starts as zeros; add `fill: random` if it is read)
      - {name: in, type: float32, count: n, fill: random}  # float const*
      - {name: n, type: int32, value: n}  # int
