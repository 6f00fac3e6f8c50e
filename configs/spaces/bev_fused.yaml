# BEV pooling of depth times feature. `size` is the number of points. BACK_ parameters concern the backward pass,
# and the others the forward pass. A deterministic problem ignores them all.

variants:
  patches:
    template: bev/columns
    space:
      COLUMNS: [4, 8]
      ROWS: [8, 16]
      DEPTHS: [4, 8, 16]
      BACK_THREADS: [128, 256]
      BACK_COLUMNS: [4, 8]
      BACK_MOST_CHUNKS: [1, 2, 5]
      BACK_BATCH: [2, 4, 8]
    # About ten loads in flight, and the smaller patches together.
    worth_trying: >-
      !deterministic && BACK_MOST_CHUNKS * BACK_BATCH >= 8 && BACK_MOST_CHUNKS * BACK_BATCH <= 10 &&
      (ROWS == 16 || BACK_THREADS == 128)

# A small frustum needs more, smaller jobs to fill the device.
defaults:
  - use: patches COLUMNS=8 ROWS=16 DEPTHS=4 BACK_THREADS=256 BACK_COLUMNS=4 BACK_MOST_CHUNKS=1 BACK_BATCH=8
    when: size <= 524288 && channels <= 128 && !deterministic
  - use: patches COLUMNS=8 ROWS=16 DEPTHS=8 BACK_THREADS=256 BACK_COLUMNS=8 BACK_MOST_CHUNKS=5 BACK_BATCH=2
