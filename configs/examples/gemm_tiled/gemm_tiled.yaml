# Tile sizes, block size and bound, searched together. Try it with --budget 2m.
source: gemm_tiled.cu
kernel: gemm_tiled
flags: [-O3]
params:
  BM: {values: [32, 64, 128], default: 64}
  BN: {values: [32, 64, 128], default: 64}
  BK: [8, 16]
  TM: {values: [2, 4, 8], default: 4}
  TN: {values: [2, 4, 8], default: 4}
vars: {n: 2048, threads: (BM / TM) * (BN / TN)}
constraints:
  - threads >= 64 && threads <= 1024
workloads:
  - name: square
    block: [BN / TN, BM / TM]
    grid: [n / BN, n / BM]
    args:
      - {name: A, type: float32, count: n * n, fill: random}
      - {name: B, type: float32, count: n * n, fill: random}
      - {name: C, type: float32, count: n * n}
      - {name: n, type: int32, value: n}
