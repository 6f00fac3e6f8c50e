# Each channel's maximum or average over each sample of a sparse tensor.

fields:
  dtype: {values: [f16, bf16, f32], parameter: Element}
  channels: {range: [1, 65536], parameter: CHANNELS}
  dims: {range: [1, 4], default: 3, parameter: DIMS}
  average: {range: [0, 1], default: 0, parameter: AVERAGE}
sizes: {typical: 1, largest: 268435456}

operators:
  global_pool:
    about: An empty sample gives 0. NaN beats every number, and the lowest row wins a tie.
    arguments:
      batch: {range: [1, 2147483647], about: The number of samples}
      shape: {range: [1, 2147483647], length: dims}
      sites: {extent: [0, 268435456]}
      coords:
        {in: i32, shape: [sites, 1 + dims], counted: true, sample: {below: [batch, shape]}, about: The sample and then each axis}
      features: {in: dtype, shape: [sites, channels]}
      pooled: {out: dtype, shape: [batch, channels]}
      argmax: {out: i32, shape: [batch, channels], when: '!average', optional: true, about: 'The row that gave each, or -1'}
      counts: {out: i32, shape: [batch], when: average, optional: true, about: The rows of each sample}
    backward: global_pool_backward

  global_pool_backward:
    about: The row that gave a maximum takes all of its gradient.
    arguments:
      batch: global_pool
      shape: global_pool
      sites: global_pool
      coords: global_pool
      argmax: {from: global_pool, optional: false}
      counts: {from: global_pool, optional: false}
      grad_pooled: global_pool
      grad_features: global_pool

manifest:
  - {dtype: [f16, f32], channels: 64, average: [0, 1]}

cases:
  common: {sites: size, shape: 9x8x7, argmax: true, counts: true}
  test:
    maximum: {dtype: f32, channels: 24, size: 700, batch: 3}
    average: {dtype: f16, channels: 19, average: 1, size: 700, batch: 1}
  bench:
    maximum: {dtype: f16, channels: 64, size: 125000, batch: 4, shape: 40x1500x1500}
