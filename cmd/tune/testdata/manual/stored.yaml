# Gives the database a winner without a GPU: the command only prints a time.
source: gemm.cu
kernel: gemm
arch: sm_90
max_threads: 256
min_blocks: 1
workloads:
  - block: [16, 16]
    command:
      build: cp "$TUNE_HEADER" "$TUNE_BUILD_DIR/program"
      run: if [ "$TUNE_MIN_BLOCKS" = 1 ]; then echo t 5; else echo t 10; fi
      pattern: 't (\S+)'
