source: main.cu
kernel: column_dot
flags: [-O3]
min_blocks: 0,1
workloads:
  - block: 128
    command:
      build: make OUT="$TUNE_BUILD_DIR" ARCH=$TUNE_ARCH
      run: '"$TUNE_BUILD_DIR/column_dot"'
      pattern: 'kernel: ([0-9.]+) ms'
      check: test "$(grep sum "$TUNE_OUTPUT")" = "$(grep sum "$TUNE_BASELINE_OUTPUT")"
