version: 1
source: k.cu
kernel: k
macro: K_BOUNDS
flags: [-O3, -rdc=true]
link: [k.cu]
arch: [sm_80, gfx942]
compiler: nvcc
compile_commands: .
max_threads: 128-512:128
min_blocks: 0,1,2
min_waves: 1-4
min_threads: 64
exhaustive: true
params:
  THREADS: [128, 256]
  UNROLL: {values: 1-4, default: 2}
vars: {n: 1 << 20, tile: THREADS * UNROLL}
constraints: [n % tile == 0]
workloads:
  - name: every "argument"
    weight: 2
    vars: {m: n / 4}
    block: [THREADS, 2]
    grid: n / tile
    shared_bytes: tile * 4
    cooperative: true
    tolerance: {relative: 1e-7, absolute: 2500000}
    symbols:
      - {name: taps, type: float32, values: [0.25, 0.5, 0]}
    args:
      - {name: zeros, type: half, count: m, check: false}
      - {name: uniform, type: float64, count: n, fill: random, range: [-1e-9, 3e25], seed: 0}
      - {name: wide, type: int32, count: n, fill: random, range: [-2000000, 123456789]}
      - {name: größe, type: float32, count: n, fill: normal, mean: 0.1, deviation: 1000000}
      - {name: index, type: uint32, count: n, fill: index}
      - {name: ones, type: bfloat16, count: n, fill: ones}
      - {name: file, type: int16, count: 4, file: data.bin, offset: 6}
      - {name: n, type: int64, value: -n}
      - name: options
        align: 16
        fields: [{type: int8, value: 1}, {type: float2, value: [0.5, 2]}]
  - block: 256
