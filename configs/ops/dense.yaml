# Converting a sparse tensor to and from a dense one, whose batch has fewer than 2^31 cells.

fields:
  dtype: {values: [f16, bf16, f32], parameter: Element}
  channels: {range: [1, 65536], parameter: CHANNELS}
  dims: {range: [1, 4], default: 3, parameter: DIMS}
sizes: {typical: 1, largest: 268435456}

operators:
  to_dense:
    about: Empty sites are zero. Of several rows with the same coordinates, the first is taken.
    arguments:
      batch: {range: [1, 2147483647], about: The number of samples}
      shape: {range: [1, 2147483647], length: dims}
      channels_first: {range: [0, 1], default: 0}
      sites: {extent: [0, 268435456]}
      coords:
        {in: i32, shape: [sites, 1 + dims], counted: true, sample: {below: [batch, shape]}, about: The sample and then each axis}
      features: {in: dtype, shape: [sites, channels]}
      dense: {out: dtype, shape: [batch, channels if channels_first, shape, 'channels if !channels_first'], compare: exact}
    backward: to_dense_backward

  to_dense_backward:
    about: A row that repeats an earlier one gets zero.
    arguments:
      batch: to_dense
      shape: to_dense
      channels_first: to_dense
      sites: to_dense
      coords: to_dense
      grad_dense: to_dense
      grad_features: {from: to_dense, compare: exact}

  from_dense:
    about: The sites that have a channel other than zero, in ascending order.
    arguments:
      batch: to_dense
      shape: to_dense
      capacity: {range: [0, 268435456], default: batch * shape, about: The most rows that are kept}
      dense: {in: dtype, shape: [batch, shape, channels]}
      coords: {out: i32, shape: [capacity, 1 + dims], count: count}
      features: {out: dtype, shape: [capacity, channels], count: count, compare: exact}
      count: {out: i32, shape: [], about: The rows in use}
      uncapped_count: {out: i32, shape: [], optional: true, about: 'The rows without `capacity`. If it is given, more is no fault'}
    backward: from_dense_backward

  from_dense_backward:
    about: Empty sites get zero.
    arguments:
      batch: to_dense
      shape: to_dense
      sites: to_dense
      coords: to_dense
      grad_features: {in: dtype, shape: [sites, channels]}
      grad_dense: {from: from_dense, compare: exact}

manifest:
  - {dtype: [f16, f32], channels: 64}

cases:
  common: {sites: size, batch: 2, shape: 9x8x7}
  test:
    channels_first: {dtype: f16, channels: 19, size: 300, channels_first: 1}
    and_back: {dtype: f32, channels: 24, size: 300, capacity: size, uncapped_count: true, run: [to_dense, to_dense_backward, from_dense, from_dense_backward]}
  bench:
    channels_first: {dtype: f16, channels: 128, size: 20000, shape: 2x200x176, channels_first: 1}
