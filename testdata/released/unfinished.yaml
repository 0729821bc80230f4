kernel: k
arch: sm_90
max_threads: 256
min_blocks: 1-4
workloads:
  - block: 256
    command:
      pattern: "t ([0-9.]+)"
      run: |
        if [ -e stall ] && [ $TUNE_MIN_BLOCKS = 3 ]; then touch stalled; sleep 2; fi
        if [ $TUNE_MIN_BLOCKS = 2 ]; then echo t 5; else echo t 10; fi
