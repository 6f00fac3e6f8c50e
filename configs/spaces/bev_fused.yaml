# BEV pooling of depth times feature. `size` is the number of points. BACK_ parameters concern the backward pass,
# and the others the forward pass unless it is deterministic.

variants:
  patches:
    template: bev/columns
    space:
      COLUMNS: [4, 8]
      ROWS: [16, 32]
      RUNS: [0, 1]
      DEPTHS: [4, 8, 16, 32]
      BACK_THREADS: [128, 256, 512]
      BACK_COLUMNS: [2, 4, 8]
      BACK_MOST_CHUNKS: [1, 2, 3, 4, 5]
      BACK_BATCH: [1, 2, 4, 8]
      BACK_DEPTHS: [16, 32, 64, 128]
      BACK_PREFETCH: [0, 1]

defaults:
  - use: patches COLUMNS=8 ROWS=16 RUNS=1 DEPTHS=16 BACK_THREADS=256 BACK_COLUMNS=4 BACK_MOST_CHUNKS=5 BACK_BATCH=2 BACK_DEPTHS=64 BACK_PREFETCH=1
