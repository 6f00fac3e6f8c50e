variants:
  patches:
    template: splat/blend
    space:
      BIN_WIDTH: [16, 32, 64]
      BIN_HEIGHT: [16, 32, 64]
      PATCH_WIDTH: [8, 16]
      PIXELS: [1, 2, 4]
      BATCH: [16, 32, 64]
      WAVES: [1, 2, 4]
      SORT_THREADS: [256, 512, 1024]
      GROUP: [4, 8, 16]
      HOLD: [0, 1]

defaults:
  - {use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=2 BATCH=32 WAVES=2 SORT_THREADS=256 GROUP=8 HOLD=0, when: features <= 32 || !absolute_gradient}
  - {use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=1 BATCH=16 WAVES=1 SORT_THREADS=256 GROUP=8 HOLD=0}
