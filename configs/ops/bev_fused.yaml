# BEV pooling of depth times feature. `size` is the number of points. BACK_ parameters concern the backward pass,
# and the others the forward pass. A deterministic problem ignores them all.

fields:
  dtype: {values: [f16, bf16, f32]}
  channels: {range: [1, 65536]}
  channels_first: {range: [0, 1], default: 0}
  deterministic: {range: [0, 1], default: 0}
sizes: {typical: 262144, largest: 268435455}

operators:
  bev_fused_map:
    about: Where each point goes, from one of the four sources that jit3d/bev.h describes.
    arguments:
      batch: {range: [1, 2147483647]}
      cells: {range: [1, 2147483647], length: 3, about: 'Along z, x and y, or with `y_before_x` z, y and x'}
      y_before_x: {range: [0, 1], default: 0}
      passes: {values: [both, forward, backward], default: both, about: A map for one is quicker to build}
      points: {range: [0, 268435455], about: Those outside the grid included}
      depths: {range: [0, 2147483647], default: 0, about: 'Where points are [images, depths, height, width]'}
      height: {range: [0, 2147483647], default: 0}
      width: {range: [0, 2147483647], default: 0}
      coords: {in: i32, shape: [points, 4], optional: true, counted: true, about: 'As x, y, z, batch'}
      positions: {in: f32, shape: [points, 3], optional: true, counted: true}
      lower: {real: [-3.4028235e38, 3.4028235e38], length: 3, default: '0,0,0'}
      step: {real: [1e-45, 3.4028235e38], length: 3, default: '1,1,1'}
      intervals: {extent: [0, 2147483647]}
      starts: {in: i32, shape: [intervals], optional: true, counted: true}
      lengths: {in: i32, shape: [intervals], when: starts}
      ranks: {extent: [0, 2147483647]}
      ranks_bev: {in: i32, shape: [ranks], optional: true, counted: true}
      ranks_depth: {in: i32, shape: [ranks], when: ranks_bev}
      ranks_feat: {in: i32, shape: [ranks], when: ranks_bev, optional: true}
      map: {out: buffer}
    size: points

  bev_fused:
    about: Each cell gets the sum of its points, each a depth times its pixel's features. The scalars are those that the map was built with.
    arguments:
      batch: bev_fused_map
      cells: bev_fused_map
      passes: bev_fused_map
      source: {values: [points, intervals, ranks], default: points, about: The first is `coords` alone or `positions`}
      images: {range: [0, 268435455]}
      depths: {range: [1, 268435455]}
      height: {range: [1, 268435455]}
      width: {range: [1, 268435455]}
      map: bev_fused_map
      features: {in: dtype, shape: [images, height, width, channels]}
      depth: {in: dtype, shape: [images, depths, height, width, []], dense: true}
      # Terms of a sample are at most 1, so the order of a sum moves it far less than this, and a lost term more.
      grid:
        {out: dtype, shape: [batch, channels if channels_first, cells, 'channels if !channels_first'], compare: {absolute: 2e-3}}
    size: images * depths * height * width
    backward: bev_fused_backward

  bev_fused_backward:
    about: A dropped point gets zero.
    arguments:
      batch: bev_fused
      cells: bev_fused
      passes: bev_fused
      source: bev_fused
      images: bev_fused
      depths: bev_fused
      height: bev_fused
      width: bev_fused
      map: bev_fused
      features: bev_fused
      depth: bev_fused
      grad_grid: bev_fused
      grad_features: {from: bev_fused, optional: true, compare: {absolute: 2e-3}}
      grad_depth: {from: bev_fused, optional: true, compare: {absolute: 2e-3}}
    size: images * depths * height * width

manifest:
  - {dtype: [f16, f32], channels: [64, 80], channels_first: [0, 1]}

cases:
  common: {prepare: [bev_fused_map], run: [bev_fused, bev_fused_backward], grad_features: true, grad_depth: true}
  tune: {}
  test:
    f32: {dtype: f32, channels: 80, size: 5000}
    channels_first: {dtype: f16, channels: 80, channels_first: 1, size: 5000}
    by_coords: {dtype: bf16, channels: 10, deterministic: 1, size: 2000, coords: {below: [40, 40, 1, 2]}}
  bench:
    rig: {dtype: f32, channels: 80, size: 2000000}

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
