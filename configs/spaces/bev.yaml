# BEV pooling. `size` is the number of points. BACK_ parameters concern the backward pass, and the others the forward
# pass over a grid with at least two points a cell.

variants:
  cells:
    template: bev/pool
    space:
      ABOUT_THREADS: [128, 256]
      EACH: [1, 2]
      BATCH: [4, 8]
      BACK_ABOUT_THREADS: [256, 512]
      BACK_EACH: [2, 4]
    worth_trying: EACH * BATCH <= 8

defaults:
  - use: cells ABOUT_THREADS=128 EACH=1 BATCH=8 BACK_ABOUT_THREADS=512 BACK_EACH=2
