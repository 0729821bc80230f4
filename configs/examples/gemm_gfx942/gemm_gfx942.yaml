# LLVM IR without a work-group size, so the back end makes room for 1,024 threads and allows 128 VGPRs.
source: gemm.ll
kernel: gemm
arch: gfx942
workloads:
  - name: large
    vars: {n: 4096}
    block: [16, 16]
    grid: [n / 128, n / 256]
    args:
      - {name: A, type: float32, count: n * n, fill: random}
      - {name: B, type: float32, count: n * n, fill: random}
      - {name: C, type: float32, count: n * n}
      - {name: n, type: int32, value: n}
