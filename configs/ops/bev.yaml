# BEV pooling. `size` is the number of points. BACK_ parameters concern the backward pass, and the others the forward
# pass over a grid with at least two points a cell.

fields:
  dtype: {values: [f16, bf16, f32]}
  channels: {range: [1, 65536]}
  channels_first: {range: [0, 1], default: 0}
  deterministic: {range: [0, 1], default: 0}
sizes: {typical: 262144, largest: 268435455}

operators:
  bev_map:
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

  bev:
    about: Each cell gets the sum of its points. The scalars are those that the map was built with.
    arguments:
      batch: bev_map
      cells: bev_map
      passes: bev_map
      source: {values: [points, intervals, ranks], default: points, about: The first is `coords` alone or `positions`}
      points: bev_map
      map: bev_map
      features: {in: dtype, shape: [points, channels]}
      # Terms of a sample are at most 1, so the order of a sum moves it far less than this, and a lost term more.
      grid:
        {out: dtype, shape: [batch, channels if channels_first, cells, 'channels if !channels_first'], compare: {absolute: 2e-3}}
    size: points
    backward: bev_backward

  bev_backward:
    about: A dropped point gets zero.
    arguments:
      batch: bev
      cells: bev
      passes: bev
      source: bev
      points: bev
      map: bev
      grad_grid: bev
      grad_features: {from: bev, compare: exact}
    size: points

manifest:
  - {dtype: [f16, f32], channels: [64, 80], channels_first: [0, 1]}

cases:
  common: {prepare: [bev_map], run: [bev, bev_backward]}
  tune: {}
  test:
    f32: {dtype: f32, channels: 80, size: 5000}
    channels_first: {dtype: f16, channels: 80, channels_first: 1, size: 5000}
    by_coords: {dtype: bf16, channels: 10, deterministic: 1, size: 2000, coords: {below: [40, 40, 1, 2]}}
  bench:
    rig: {dtype: f32, channels: 80, size: 2000000}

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
