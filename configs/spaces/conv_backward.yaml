# A convolution's weight gradient. Conditions see the problem's parameters, `size`, and the variant's own parameters.
# BLOCKS is how many blocks to launch for each multiprocessor, which sets how finely the pairs are divided.

variants:
  wgmma:
    template: spconv/wgrad_wgmma
    space:
      BLOCKS: [1, 2, 3, 4, 6]
      TILE_OUT: [64, 128, 192, 256]
      TILE_IN: [64, 128, 192, 256]
      STAGES: [2, 3, 4, 6]
      OVERLAP: [0, 1]
    # Tiles that waste under 64 channels and are not much smaller than the weight; one or two rounds of blocks.
    worth_trying: >-
      round_up(out_channels, TILE_OUT) - out_channels < 64 && round_up(in_channels, TILE_IN) - in_channels < 64 &&
      (4 * TILE_OUT > min(out_channels, 256) || out_channels % 128 != 0) &&
      (4 * TILE_IN > min(in_channels, 256) || in_channels % 128 != 0) &&
      BLOCKS * STAGES * (TILE_OUT + TILE_IN) <= (TILE_OUT + TILE_IN > 256 ? 3584 : 1792)
  mma:
    template: spconv/wgrad_mma
    space:
      BLOCKS: [2, 4, 8]
      TILE_OUT: [16, 32, 64, 128]
      TILE_IN: [16, 32, 64, 128]
      STAGES: [2, 3, 4]
    worth_trying: &suits_problem >-
      TILE_OUT < 2 * max(out_channels, 16) && 2 * TILE_OUT > min(out_channels, 127) &&
      TILE_IN < 2 * max(in_channels, 16) && 2 * TILE_IN > min(in_channels, 127)
  portable:
    template: spconv/wgrad_portable
    space:
      BLOCKS: [2, 4, 8]
      TILE_OUT: [16, 32, 64, 128]
      TILE_IN: [16, 32, 64, 128]
      SIDE: [2, 4, 8]
      STAGES: [2, 3]
    worth_trying: *suits_problem

# The first that applies to the problem, the target and the compiler.
defaults:
  - use: wgmma BLOCKS=2 TILE_OUT=128 TILE_IN=256 STAGES=4 OVERLAP=1
    when: out_channels > 64 && in_channels > 192
  - {use: wgmma BLOCKS=2 TILE_OUT=128 TILE_IN=128 STAGES=3 OVERLAP=0, when: &wide out_channels > 64 && in_channels > 64}
  - {use: wgmma BLOCKS=3 TILE_OUT=64 TILE_IN=64 STAGES=3 OVERLAP=0, when: &medium out_channels > 32 || in_channels > 32}

  - {use: mma BLOCKS=4 TILE_OUT=128 TILE_IN=64 STAGES=2, when: *wide}
  - {use: mma BLOCKS=4 TILE_OUT=64 TILE_IN=64 STAGES=2, when: *medium}
  - {use: mma BLOCKS=4 TILE_OUT=32 TILE_IN=32 STAGES=2, when: &narrow out_channels > 16 || in_channels > 16}
  - {use: mma BLOCKS=8 TILE_OUT=16 TILE_IN=16 STAGES=2}

  - {use: portable BLOCKS=4 TILE_OUT=64 TILE_IN=64 SIDE=8 STAGES=2, when: *medium}
  - {use: portable BLOCKS=8 TILE_OUT=32 TILE_IN=32 SIDE=4 STAGES=2, when: *narrow}
  - {use: portable BLOCKS=8 TILE_OUT=16 TILE_IN=16 SIDE=2 STAGES=2}

# What automatic tuning tries beside the default. `warm` compiles these too, so keep it short.
shortlist:
  - {use: mma BLOCKS=2 TILE_OUT=128 TILE_IN=128 STAGES=2, when: *wide}
  - {use: mma BLOCKS=2 TILE_OUT=64 TILE_IN=64 STAGES=3, when: *medium}
  - {use: mma BLOCKS=4 TILE_OUT=32 TILE_IN=32 STAGES=3, when: out_channels <= 64 && in_channels <= 64}
