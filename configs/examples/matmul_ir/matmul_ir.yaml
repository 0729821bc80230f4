# LLVM IR without a bound, from a compiler that holds every kernel to 64 registers.
source: matmul.ll
kernel: matmul
flags: [--maxrregcount, 64]
workloads:
  - name: large
    vars: {n: 2048}
    block: [16, 2]
    grid: [n / 128, n / 16]
    args:
      - {name: A, type: float32, count: n * n, fill: random}
      - {name: B, type: float32, count: n * n, fill: random}
      - {name: C, type: float32, count: n * n}
      - {name: n, type: int32, value: n}
