# Winners that `jit3d tune` found, by device. A winner in the user's cache comes before these.

NVIDIA H100 80GB HBM3:
  target: sm_90a
  winners:
    - operation: conv
      problem: dtype=f16 in_channels=32
      size: 125000
      variant: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=1
    - operation: conv
      problem: dtype=f16 in_channels=64
      size: 125000
      variant: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=3 OVERLAP=0 SPLIT=1
    - operation: conv
      problem: dtype=f16 in_channels=128
      size: 125000
      variant: wgmma GROUPS=3 TILE_ROWS=128 TILE_COLS=128 STAGES=3 OVERLAP=0 SPLIT=1
    - operation: conv
      problem: dtype=f16 in_channels=256
      size: 125000
      variant: wgmma GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 OVERLAP=1 SPLIT=1
