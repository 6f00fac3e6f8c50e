# Normalisation, scaling, a sum or product, and an activation, in one pass over rows of features.

fields:
  dtype: {values: [f16, bf16, f32], parameter: Element}
sizes: {typical: 1, largest: 268435456}
template: rows/rowwise

operators:
  rowwise:
    about: output = function(combine(normalise(input) * scale + bias, other)), in f32 and rounded once.
    arguments:
      rows: {extent: [0, 2147483647]}
      channels: {extent: [1, 16777216]}
      input: {in: dtype, shape: [rows, channels], counted: true, sample: {between: [-6, 6]}}
      normalise: {values: [none, layer, softmax, log_softmax], default: none, about: Over each row}
      epsilon: {real: [0, inf], default: 1e-5, about: Added to a layer's variance}
      affine: {in: f32, shape: [channels, 2], optional: true, dense: true, about: Each channel's scale and bias}
      combine: {values: [add, subtract, multiply, divide, maximum], default: add}
      other_channels: {extent: [0, 16777216], about: '`channels`, or 1'}
      other: {in: dtype, shape: [rows, other_channels], optional: true}
      function:
        values:
          [identity, relu, leaky_relu, sigmoid, elu, clamp, tanh, gelu, gelu_tanh, silu, mish, softplus, hardsigmoid, hardswish,
           abs, exp, log, sqrt, rsqrt]
        default: identity
      alpha: {real: [-inf, inf], default: 0, about: 'The slope of leaky_relu, the scale of elu, or the least of clamp'}
      beta: {real: [-inf, inf], default: 0, about: The most of clamp}
      output: {out: dtype, shape: [rows, channels]}

manifest:
  - {dtype: [f16, bf16, f32]}

cases:
  common: {rows: size, size: 37, dtype: f32, channels: 12, other_channels: channels}
  test:
    residual: {dtype: f16, channels: 24, affine: true, other: true, function: relu}
    gated: {dtype: f16, channels: 19, other: true, other_channels: 1, combine: multiply, function: leaky_relu, alpha: 0.1}
    layer: {channels: 100, normalise: layer, affine: true, other: true, combine: subtract, function: gelu}
    quotient: {other: true, combine: divide, function: tanh}
    softmax: {dtype: bf16, normalise: softmax}
    log_softmax: {normalise: log_softmax}
    sigmoid: {function: sigmoid}
    elu: {function: elu, alpha: 0.7}
    clamp: {function: clamp, alpha: -1, beta: 2}
    tanh: {function: tanh}
    gelu_tanh: {function: gelu_tanh}
    silu: {function: silu}
    mish: {function: mish}
    softplus: {function: softplus}
    hardsigmoid: {function: hardsigmoid}
    hardswish: {function: hardswish}
    larger: {other: true, combine: maximum, function: abs}
    exp: {function: exp, input: {between: [-6, 2]}}
    log: {function: log, input: &positive {between: [0.01, 6]}}
    sqrt: {function: sqrt, input: *positive}
    rsqrt: {function: rsqrt, input: *positive}
  bench:
    residual: {dtype: f16, channels: 64, size: 125000, affine: true, other: true, function: relu}
