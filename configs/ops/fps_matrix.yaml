# Farthest point sampling under any metric. `size` is the number of points in a cloud.

fields:
  dtype: {values: [f16, bf16, f32], default: f32, parameter: Element}
sizes: {typical: 4096, largest: 16384}

operators:
  fps_matrix:
    about: As `fps` from point 0, with row i of a matrix as the distances from point i. Samples past the last point are 0.
    arguments:
      samples: {range: [0, 268435456], about: Of each cloud}
      clouds: {extent: [0, 1073741823]}
      points: {extent: [0, 16777216]}
      distances: {in: dtype, shape: [clouds, points, points], about: Only their order counts. NaN counts as infinite}
      indices: {out: i32, shape: [clouds, samples]}
    size: min(points, 16384)

manifest:
  - {size: [512, 4096]}

cases:
  common: {clouds: 1, points: size}
  tune: {points: 'min(size, 4096)', samples: 'min(ceil_div(size, 4), 256)'}
  test:
    small: {size: 90, clouds: 2, samples: 'min(size + 3, 100)'}
  bench:
    features: {size: 4096, clouds: 4, samples: size / 8}

variants:
  block:
    template: fps/matrix
    space: {THREADS: [256, 512, 1024], POINTS: [2, 4, 16]}
    worth_trying: THREADS * POINTS < 4 * max(size, 256)

defaults:
  - {use: block THREADS=256 POINTS=4, when: size <= 1024}
  - {use: block THREADS=1024 POINTS=4, when: size <= 4096}
  - {use: block THREADS=1024 POINTS=16}
