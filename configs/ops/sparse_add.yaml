# The sum of two sparse tensors over the union of their sites.

fields:
  dtype: {values: [f16, bf16, f32], parameter: Element}
  channels: {range: [1, 65536], parameter: CHANNELS}
  dims: {range: [1, 4], default: 3, parameter: DIMS}
sizes: {typical: 1, largest: 268435456}

operators:
  sparse_add:
    about: Gives each distinct site one row, in order of first appearance.
    arguments:
      batch: {range: [1, 2147483647], about: The number of samples}
      shape: {range: [1, 2147483647], length: dims}
      a_sites: {extent: [0, 268435456]}
      a_coords: {in: i32, shape: [a_sites, 1 + dims], counted: true, sample: {below: [batch, shape]}}
      a_features: {in: dtype, shape: [a_sites, channels]}
      b_sites: {extent: [0, 268435456]}
      b_coords: {in: i32, shape: [b_sites, 1 + dims], counted: true, sample: {below: [batch, shape]}}
      b_features: {in: dtype, shape: [b_sites, channels]}
      capacity: {range: [0, 268435456], default: a_sites + b_sites, about: The most rows that are kept}
      coords: {out: i32, shape: [capacity, 1 + dims], count: count}
      features: {out: dtype, shape: [capacity, channels], count: count}
      count: {out: i32, shape: [], about: The rows in use}
      a_places: {out: i32, shape: [a_sites], optional: true, about: 'The row that each joined, or -1'}
      b_places: {out: i32, shape: [b_sites], optional: true}
      uncapped_count: {out: i32, shape: [], optional: true, about: 'The rows without `capacity`. If it is given, more is no fault'}
    backward: sparse_add_backward

  sparse_add_backward:
    about: Each row gets the gradient of the row that it joined.
    arguments:
      sites: {extent: [0, 2147483647]}
      grad_features: {in: dtype, shape: [sites, channels]}
      a_sites: {extent: [0, 2147483647]}
      a_places: {from: sparse_add, counted: true}
      grad_a_features: {from: sparse_add, optional: true, when: a_places, compare: exact}
      b_sites: {extent: [0, 2147483647]}
      b_places: {from: sparse_add, counted: true}
      grad_b_features: {from: sparse_add, optional: true, when: b_places, compare: exact}

manifest:
  - {dtype: [f16, f32], channels: 64}

cases:
  common:
    {batch: 2, a_sites: size, b_sites: size / 2, sites: capacity, a_places: true, b_places: true,
     grad_a_features: true, grad_b_features: true}
  test:
    overlapping: {dtype: f32, channels: 24, size: 400, shape: 9x8x7}
    in_a_plane: {dtype: bf16, channels: 5, dims: 2, size: 400, shape: 30x20, uncapped_count: true}
  bench:
    overlapping: {dtype: f16, channels: 64, size: 125000, shape: 10x200x200}
