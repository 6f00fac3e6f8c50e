# Gathering and mixing rows by lists of neighbours. Gradients are sums in a fixed order. `size` is the number of lists.

fields:
  dtype: {values: [f16, bf16, f32], default: f32, parameter: Element}
sizes: {typical: 16384, largest: 268435456}

operators:
  group:
    about: Copies the rows that each query lists.
    arguments:
      rows: {extent: [0, 268435456]}
      channels: {extent: [1, 65536]}
      features: {in: dtype, shape: [rows, channels], about: Cloud after cloud}
      query_rows: {extent: [0, 268435456]}
      samples: {extent: [0, 268435456]}
      indices:
        {in: i32, shape: [query_rows, samples], dense: true, sample: {between: [-1, rows / clouds / 2]},
         about: 'Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud'}
      clouds: {range: [1, 16777216], default: 1, about: They share the rows and the queries equally unless told otherwise}
      offsets: {in: i32, shape: [clouds + 1], optional: true, dense: true, about: 'Where each cloud begins, from 0 to `rows`'}
      query_offsets: {in: i32, shape: [clouds + 1], optional: true, dense: true, about: Where each cloud's queries begin}
      channels_first: {range: [0, 1], default: 0}
      grouped:
        {out: dtype, shape: [query_rows, channels if channels_first, samples, 'channels if !channels_first'], dense: true,
         compare: exact}
    size: query_rows
    backward: group_backward

  group_backward:
    about: Each row gets the sum over the places that list it.
    arguments:
      rows: {range: [0, 268435456]}
      channels: group
      query_rows: group
      samples: group
      indices: group
      clouds: group
      offsets: group
      query_offsets: group
      channels_first: group
      grad_grouped: group
      grad_features: group
    size: query_rows

  interpolate:
    about: Each query gets the weighted sum of the rows that it lists.
    arguments:
      rows: group
      channels: group
      features: group
      query_rows: group
      samples: group
      indices: {from: group, sample: {between: [-1, rows / clouds / 2]}}
      weights: {in: f32, shape: [query_rows, samples], dense: true}
      clouds: group
      offsets: group
      query_offsets: group
      mixed: {out: dtype, shape: [query_rows, channels]}
    size: query_rows
    backward: interpolate_backward

  interpolate_backward:
    about: Each row gets the weighted sum over the queries that list it. The weights have no gradient.
    arguments:
      rows: group_backward
      channels: group
      query_rows: group
      samples: group
      indices: group
      weights: interpolate
      clouds: group
      offsets: group
      query_offsets: group
      grad_mixed: interpolate
      grad_features: interpolate
    size: query_rows

  vector_pool:
    about: Cuts the cube around each query into a grid, and gives each cell the mean of the listed points in it.
    arguments:
      rows: group
      channels: group
      features: group
      points: {in: f32, shape: [rows, 3]}
      query_rows: group
      queries: {in: f32, shape: [query_rows, 3]}
      samples: group
      indices: {from: group, sample: {between: [-1, rows / clouds / 2]}}
      clouds: group
      offsets: group
      query_offsets: group
      radius: {real: [1e-30, 1e30], about: Half the cube's side}
      grid: {range: [1, 256], length: 3, about: 'Along x, y and z'}
      first: {range: [0, 1], default: 0, about: A cell takes only its first point}
      pooled: {out: dtype, shape: [query_rows, grid, channels]}
      steps: {out: f32, shape: [query_rows, grid, 3], dense: true, about: The mean from the query to the cell's points}
      counts: {out: i32, shape: [query_rows, grid], dense: true}
      cells: {out: i32, shape: [query_rows, samples], dense: true, about: 'The one that took each listed point, or -1'}
      shares: {out: f32, shape: [query_rows, samples], dense: true, about: The weight of each in its cell}
    size: query_rows
    backward: vector_pool_backward

  vector_pool_backward:
    about: Each row gets its shares of the cells that took it. Positions have no gradient.
    arguments:
      rows: group_backward
      channels: group
      query_rows: group
      samples: group
      indices: group
      clouds: group
      offsets: group
      query_offsets: group
      grid: vector_pool
      cells: vector_pool
      shares: vector_pool
      grad_pooled: vector_pool
      grad_features: vector_pool
    size: query_rows

manifest:
  - {dtype: [f16, bf16, f32]}

cases:
  common: {query_rows: size, rows: 2 * size, clouds: 1, channels: 64, samples: 16}
  tune: {channels_first: 1}
  test:
    channels_first: {size: 40, channels: 36, samples: 7, channels_first: 1}
    stacked:
      {size: 20, rows: 60, clouds: 3, channels: 3, samples: 5, indices: {between: [-1, 1]},
       offsets: {rising_to: rows}, query_offsets: {rising_to: query_rows}}
    mixed: {run: [interpolate, interpolate_backward], dtype: f16, size: 100, rows: 8, clouds: 2, channels: 12, samples: 5}
    vector_means:
      {run: &vector [vector_pool, vector_pool_backward], size: 30, clouds: 2, channels: 6, samples: 20, radius: 1.2, grid: 2x1x3}
    vector_firsts: {run: *vector, dtype: f16, size: 9, channels: 8, samples: 12, radius: 1, grid: 2x2x2, first: 1}

variants:
  rows:
    template: points/group
    space: {THREADS: [128, 256], LOADS: [2, 4, 8]}

defaults:
  - use: rows THREADS=256 LOADS=4
