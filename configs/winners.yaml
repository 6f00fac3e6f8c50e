# Variants chosen by timing them on the benchmarks, by device. A winner in the user's cache comes before these.
# This is the format of `jit3d cache export`.

format: 1
devices:
  - device: NVIDIA H100 80GB HBM3
    backend: cuda
    target: sm_90a
    winners:
      - operation: conv
        problem: dtype=f16 in_channels=32
        size: 131072
        variant: resident GROUPS=1 TILE_ROWS=16 WAVES=20 BATCH=3
      - operation: conv
        problem: dtype=f16 in_channels=64
        size: 32768
        variant: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=64 STAGES=4 TEAMS=2
      - operation: conv
        problem: dtype=f16 in_channels=64
        size: 65536
        variant: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=64 STAGES=6 TEAMS=2
      - operation: conv
        problem: dtype=f16 in_channels=64
        size: 131072
        variant: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=64 STAGES=8 TEAMS=2
      - operation: conv
        problem: dtype=tf32 in_channels=64
        size: 131072
        variant: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=64 STAGES=8 TEAMS=2
      - operation: conv
        problem: dtype=f16 in_channels=128
        size: 32768
        variant: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=128 STAGES=4 TEAMS=1
      - operation: conv
        problem: dtype=f16 in_channels=128
        size: 65536
        variant: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=128 STAGES=4 TEAMS=1
      - operation: conv
        problem: dtype=f16 in_channels=128
        size: 131072
        variant: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=128 STAGES=6 TEAMS=1
      - operation: conv
        problem: dtype=f16 in_channels=256
        size: 32768
        variant: persistent GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 TEAMS=1
      - operation: conv
        problem: dtype=f16 in_channels=256
        size: 65536
        variant: persistent GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 TEAMS=1
      - operation: conv
        problem: dtype=f16 in_channels=256
        size: 131072
        variant: persistent GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 TEAMS=1
      - operation: conv_backward
        problem: dtype=f16 in_channels=32
        size: 131072
        variant: wgmma BLOCKS=4 TILE_OUT=64 TILE_IN=64 STAGES=3 OVERLAP=0
      - operation: conv_backward
        problem: dtype=f16 in_channels=32
        size: 524288
        variant: wgmma BLOCKS=4 TILE_OUT=64 TILE_IN=64 STAGES=3 OVERLAP=0
      - operation: conv_backward
        problem: dtype=f16 in_channels=64
        size: 131072
        variant: wgmma BLOCKS=3 TILE_OUT=64 TILE_IN=64 STAGES=4 OVERLAP=0
      - operation: conv_backward
        problem: dtype=f16 in_channels=64
        size: 262144
        variant: wgmma BLOCKS=4 TILE_OUT=64 TILE_IN=64 STAGES=3 OVERLAP=0
      - operation: conv_backward
        problem: dtype=f16 in_channels=128
        size: 131072
        variant: wgmma BLOCKS=2 TILE_OUT=128 TILE_IN=128 STAGES=3 OVERLAP=0
      - operation: conv_backward
        problem: dtype=f16 in_channels=256
        size: 131072
        variant: wgmma BLOCKS=2 TILE_OUT=128 TILE_IN=256 STAGES=4 OVERLAP=1
      - operation: fps
        problem: dtype=f32
        size: 4096
        variant: block THREADS=128 POINTS=32
      - operation: fps
        problem: dtype=f32
        size: 16384
        variant: rounds THREADS=1024 POINTS=2
      - operation: fps
        problem: dtype=f32
        size: 131072
        variant: rounds THREADS=1024 POINTS=2
      - operation: fps
        problem: dtype=f32
        size: 1048576
        variant: rounds THREADS=1024 POINTS=8
      - operation: fps
        problem: dtype=f32
        size: 16777216
        variant: rounds THREADS=1024 POINTS=2
