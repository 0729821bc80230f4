# A kernel that gets faster with more registers than the compiler gives it unasked.
source: column_dot.cu
kernel: column_dot
flags: [-O3]
workloads:
  - name: tall
    vars: {rows: 8192, cols: 4096}
    block: 128
    grid: (cols + 127) / 128
    args:
      - {name: A, type: float32, count: rows * cols, fill: random}
      - {name: x, type: float32, count: rows, fill: random}
      - {name: y, type: float32, count: cols}
      - {name: rows, type: int32, value: rows}
      - {name: cols, type: int32, value: cols}
