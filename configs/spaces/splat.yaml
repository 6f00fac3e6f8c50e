# The Gaussian rasterizer. `size` is the number of Gaussians: the more there are, the fuller the bins and the smaller
# the splats. GROUP and HOLD concern the backward pass alone.

variants:
  patches:
    template: splat/blend
    space:
      BIN_WIDTH: [16, 32, 64]
      BIN_HEIGHT: [16, 32]
      PATCH_WIDTH: [8, 16]
      PIXELS: [1, 2, 4]
      BATCH: [16, 32]
      PROJECT_THREADS: [128, 256]
      SORT_KEYS: [2048, 3072, 6144]
      GROUP: [4, 8, 16]
      HOLD: [0, 1]
    # Bins and patches that are about square; one backward strategy unless there is a backward pass.
    worth_trying: >-
      (BIN_WIDTH == BIN_HEIGHT || BIN_WIDTH == 2 * BIN_HEIGHT) && (PATCH_WIDTH == 8 ? PIXELS <= 2 : PIXELS >= 2) &&
      (size <= 524288 ? PROJECT_THREADS == 256 && SORT_KEYS <= 3072 : PROJECT_THREADS == 128 && SORT_KEYS >= 3072) &&
      (GROUP == 8 && !HOLD || backward && (BATCH == 32 || features > 8))

# The first that applies to the problem and the target.
defaults:
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=1 BATCH=32 PROJECT_THREADS=128 SORT_KEYS=6144 GROUP=8 HOLD=0
    when: features > 8
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=256 SORT_KEYS=2048 GROUP=8 HOLD=0
    when: features <= 8 && size <= 262144
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=256 SORT_KEYS=3072 GROUP=8 HOLD=0
    when: features <= 8 && size <= 524288
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=32 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=128 SORT_KEYS=6144 GROUP=8 HOLD=0
    when: features <= 8 && size <= 4194304
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=16 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=128 SORT_KEYS=6144 GROUP=8 HOLD=0
    when: features <= 8

  # For 64 KiB of shared memory.
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=16 PATCH_WIDTH=8 PIXELS=2 BATCH=32 PROJECT_THREADS=128 SORT_KEYS=3072 GROUP=8 HOLD=0
    when: features <= 8
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=16 PATCH_WIDTH=8 PIXELS=1 BATCH=16 PROJECT_THREADS=128 SORT_KEYS=3072 GROUP=8 HOLD=0

# What automatic tuning tries beside the default. `warm` compiles these too, so keep it short.
shortlist:
  - use: patches BIN_WIDTH=32 BIN_HEIGHT=16 PATCH_WIDTH=8 PIXELS=1 BATCH=32 PROJECT_THREADS=128 SORT_KEYS=3072 GROUP=8 HOLD=1
    when: backward && size > 524288
