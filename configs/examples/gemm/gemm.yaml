# A kernel that most bounds make slower.
source: gemm.cu
kernel: gemm
flags: [-O3]
workloads:
  - name: large
    vars: {n: 4096}
    block: [16, 16]
    grid: [n / 128, n / 128]
    args:
      - {name: A, type: float32, count: n * n, fill: random}
      - {name: B, type: float32, count: n * n, fill: random}
      - {name: C, type: float32, count: n * n}
      - {name: n, type: int32, value: n}
