source: ../gemm.cu
max_threads: 256
min_blocks: 0-1
workloads:
  - block: [16, 16]
    grid: [2, 2]
    args:
      - {name: A, type: float32, count: 1024, fill: random}
      - {name: B, type: float32, count: 1024, fill: random}
      - {name: C, type: float32, count: 1024}
      - {name: n, type: int32, value: 32}
