kernel: k
workloads:
  - block: 256
    command:
      build: make OUT="$TUNE_BUILD_DIR"
      run: '"$TUNE_BUILD_DIR/solver"'
      pattern: 'solve: ([0-9.]+) µs'
      unit: us
      check: cmp "$TUNE_OUTPUT" "$TUNE_BASELINE_OUTPUT"
