# Feature propagation, as in PointNet++. `size` is the number of queries.

fields:
  dtype: {values: [f32, f16], parameter: Element}
  neighbors: {range: [1, 16], default: 3, parameter: NEIGHBORS}

operators:
  acme_interpolate:
    about: Each query gets the weighted sum of its neighbors' features.
    arguments:
      points: {extent: [0, 2147483647]}
      queries: {extent: [0, 16777216]}
      channels: {extent: [1, 4096]}
      features: {in: dtype, shape: [points, channels]}
      indices:
        in: i32
        shape: [queries, neighbors]
        sample: {between: [-1, points]}
        about: One that is no row of `features` is skipped
      weights: {in: f32, shape: [queries, neighbors]}
      output: {out: dtype, shape: [queries, channels]}
    size: queries

cases:
  common: {queries: size, points: size / 4 + 1, channels: 64}
  tune: {}
  test:
    f32: {dtype: f32, size: 301, channels: 19}
    f16: {dtype: f16, neighbors: 5, size: 100}
  bench:
    scan: {dtype: f16, size: 16384}

variants:
  plain:
    template: acme_interpolate/interpolate
    space: {THREADS: [128, 256], EACH: [1, 4]}

defaults:
  - use: plain THREADS=256 EACH=1
