# BEV pooling. `size` is the number of points. BACK_ parameters concern the backward pass.

variants:
  cells:
    template: bev/pool
    space:
      ABOUT_THREADS: [64, 128, 256, 512]
      EACH: [1, 2, 4, 8]
      BATCH: [1, 2, 4, 8]
      LOAD_ONCE: [0, 1]
      STORE_ONCE: [0, 1]
      BACK_ABOUT_THREADS: [128, 256, 512]
      BACK_EACH: [1, 2, 4, 8]
      BACK_LOAD_ONCE: [0, 1]
      BACK_STORE_ONCE: [0, 1]

defaults:
  - use: cells ABOUT_THREADS=256 EACH=2 BATCH=4 LOAD_ONCE=1 STORE_ONCE=0 BACK_ABOUT_THREADS=256 BACK_EACH=4 BACK_LOAD_ONCE=0 BACK_STORE_ONCE=1
