# PTX without a bound, held to 64 registers. It is the matmul_ir example after `llc-19 -mcpu=sm_75`.
source: matmul.ptx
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
