# Max and average pooling over a map's windows.

fields:
  dtype: {values: [f16, bf16, f32], parameter: Element}
  channels: {range: [1, 65536], parameter: CHANNELS}
  kernel: {range: [1, 4095], length: any, default: 3x3x3, about: Up to 4095 taps in all}
  mode: {values: [max, max_from_zero, average], default: max}
sizes: {typical: 100000, largest: 268435456}

operators:
  pool:
    about: Over the linked inputs. NaN beats every number.
    arguments:
      map: {in: handle}
      outputs: {range: [0, 268435456], about: As many as the map has}
      inputs: {range: [0, 268435456], about: Likewise}
      input: {in: dtype, shape: [inputs, channels]}
      output: {out: dtype, shape: [outputs, channels]}
    backward: pool_backward

  pool_backward:
    about: Each input equal to a maximum gets its whole gradient. The map needs `backward`.
    arguments:
      map: pool
      outputs: pool
      inputs: pool
      input: {from: pool, when: mode != average}
      output: {from: pool, when: mode != average}
      grad_output: pool
      grad_input: pool

  pool_prepare:
    about: Adds to the map what the gradient wants of it, as its first call would.
    arguments: {map: pool}

manifest:
  - {dtype: [f16, f32], channels: 64, mode: [max, max_from_zero, average]}

cases:
  common: {run: [pool, pool_backward], backward: 1, sites: size, inputs: size}
  test:
    average: {dtype: f32, channels: 24, mode: average, size: 1000, prepare: [submanifold_map, pool_prepare], outputs: size}
    strided:
      {dtype: f16, channels: 24, size: 1000, prepare: [strided_map], kind: regular, stride: 2, padding: 1x1x1,
       capacity: 4 * size, outputs: capacity}
  bench:
    strided:
      {dtype: f16, channels: 64, size: 125000, prepare: [strided_map], kind: regular, stride: 2, padding: 1x1x1,
       capacity: 2 * size, outputs: capacity}
