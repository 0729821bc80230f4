source: k.cu
workloads:
  - capture: data.bin
    tolerance: 0.01
