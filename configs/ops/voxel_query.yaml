# The voxels around each query's cell, from a dense table of the grid. `size` is the number of queries.

sizes: {typical: 32768, largest: 268435456}

operators:
  voxel_table:
    about: The row of each cell's voxel, or -1. Of several rows in one cell it has the lowest.
    arguments:
      batch: {range: [1, 2147483647], about: The number of samples}
      shape: {range: [1, 2147483647], length: 3, about: 'Along z, y and x'}
      rows: {extent: [0, 268435456]}
      coords: {in: i32, shape: [rows, 4], sample: {below: [batch, shape]}, about: The sample and then each axis}
      table: {out: i32, shape: [batch, shape], dense: true}
    size: rows

  voxel_query:
    about: The first voxels of a window of cells, with the last axis fastest, whose points are at most a radius away.
    arguments:
      batch: {extent: [1, 2147483647]}
      shape: {range: [1, 2147483647], length: 3, about: 'Along z, y and x'}
      table: {in: i32, shape: [batch, shape], dense: true, about: 'The row of each cell''s voxel, or negative'}
      rows: {extent: [0, 268435456]}
      points: {in: f32, shape: [rows, 3], about: Where each voxel stands}
      query_rows: {extent: [0, 268435456]}
      queries: {in: f32, shape: [query_rows, 3]}
      query_coords:
        {in: i32, shape: [query_rows, 4], sample: {below: [batch, shape]},
         about: 'The sample and then the cell, which may be outside the grid'}
      reach: {range: [0, 127], length: 3, about: The cells on each side of the query's}
      radius: {real: [0, 3.4028235e38]}
      samples: {range: [1, 65536]}
      indices: {out: i32, shape: [query_rows, samples], about: Spare places repeat the first. An empty window has only -1}
    size: query_rows

manifest:
  - {}

cases:
  common: {prepare: [voxel_table], run: [voxel_query], query_rows: size, reach: 4x4x4, radius: 0.6, samples: 16}
  tune: {batch: 1, shape: 20x200x200, rows: 30000}
  test:
    window: {size: 30, batch: 2, shape: 5x12x11, rows: 400, reach: 2x4x3}

variants:
  waves:
    template: points/voxel_query
    space: {THREADS: [64, 128, 256], LOADS: [2, 4, 8]}

defaults:
  - use: waves THREADS=128 LOADS=4
