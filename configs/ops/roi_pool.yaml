# Pooling the features of the points in each box. Which those are is as for points_in_boxes.

sizes: {typical: 1, largest: 1073741823}
template: boxes/roi_pool

operators:
  roi_grid_pool:
    about: Cuts each box into a grid, and gives each cell the maximum or average of its first points. An empty cell gives 0.
    arguments:
      - &scene
        margin: {real: [0, 3.4028235e38], default: 0, about: Moves each of the four sides outwards}
        z_is_bottom: {range: [0, 1], default: 0, about: 'A box''s z is that of its bottom, and not of its centre'}
        batch: {range: [0, 1073741823], default: 1, about: The samples share the rows equally unless there are `offsets`}
        box_count: {extent: [0, 268435455]}
        rows: {extent: [0, 1073741823]}
        channels: {extent: [0, 65536]}
        boxes: {in: f32, shape: [batch, box_count, 7], about: 'x, y, z, length, width, height and heading'}
        points: {in: f32, shape: [rows, 3], about: Sample after sample}
        offsets: {in: i32, shape: [batch + 1], optional: true, dense: true, about: Where each sample begins}
      - grid: {range: [1, 256], length: 3, about: 'Cells along the length, the width and the height'}
        average: {range: [0, 1], default: 0}
        max_points: {range: [1, 2147483647], default: 127, about: Of a cell}
        features: {in: f32, shape: [rows, channels]}
        pooled: {out: f32, shape: [batch, box_count, grid, channels], dense: true}
        counts: {out: i32, shape: [batch, box_count, [grid]], dense: true, about: The points that each cell took}
        last: {out: i32, shape: [batch, box_count, [grid]], dense: true, about: 'The row of the last of them, or -1'}
        argmax:
          {out: i32, shape: [batch, box_count, grid, channels], dense: true, when: '!average',
           about: 'The first row with the maximum, or -1. NaN beats every number'}
    backward: roi_grid_pool_backward
    on_host: true

  roi_grid_pool_backward:
    about: The row that gave a maximum takes all of its gradient. A row's sum is in the order of the boxes.
    arguments:
      - *scene
      - grid: roi_grid_pool
        average: roi_grid_pool
        counts: roi_grid_pool
        last: roi_grid_pool
        argmax: roi_grid_pool
        grad_pooled: roi_grid_pool
        grad_features: roi_grid_pool
    on_host: true

  roi_point_pool:
    about: Gives each box its first points, again and again if they are too few. An empty box gives zeros.
    arguments:
      - *scene
      - samples: {range: [1, 16777216], about: Of each box}
        features: roi_grid_pool
        pooled: {out: f32, shape: [batch, box_count, samples, 3 + channels], dense: true, compare: exact, about: Positions and then features}
        indices: {out: i32, shape: [batch, box_count, samples], dense: true, about: 'Their rows, or -1'}
        counts: {out: i32, shape: [batch, box_count], dense: true, about: The distinct points that each box took}
    on_host: true

manifest:
  - {}

cases:
  common: {rows: size}
  test:
    maximum: {size: 1200, box_count: 3, channels: 3, grid: 3x2x2, max_points: 9, margin: 0.01}
    average: {size: 200, batch: 2, box_count: 2, channels: 5, grid: 2x3x4, average: 1, z_is_bottom: 1, offsets: {rising_to: rows}}
    points: {size: 1200, run: [roi_point_pool], batch: 2, box_count: 2, channels: 2, samples: 100}
  bench:
    grid: {size: 16384, box_count: 'ceil_div(size, 128)', channels: 16, grid: 12x12x12}
    points: {size: 16384, run: [roi_point_pool], box_count: 'ceil_div(size, 128)', channels: 130, samples: 512}
