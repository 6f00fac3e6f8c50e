# Batch normalisation of rows of features, with the residual and the activation that follow it.

fields:
  dtype: {values: [f16, bf16, f32], parameter: Element}
sizes: {typical: 1, largest: 268435456}

operators:
  batch_norm:
    about: output = activation((input - mean) / sqrt(variance + epsilon) * weight + bias + residual), rounded once.
    arguments:
      - &layer
        rows: {extent: [0, 2147483647]}
        channels: {extent: [1, 65536]}
        input: {in: dtype, shape: [rows, channels], sample: {between: [-3, 5]}}
        parameters: {values: [f16, bf16, f32], default: dtype, about: The dtype of the vectors}
        weight: {in: parameters, shape: [[channels]], optional: true}
        bias: {in: parameters, shape: [[channels]], optional: true}
        residual: {in: dtype, shape: [rows, channels], optional: true}
        activation: {values: [identity, relu, leaky_relu], default: identity}
        slope: {real: [0, inf], default: 0, about: Of a leaky ReLU below zero}
        epsilon: {real: [0, inf], default: 1e-5}
        output: {out: dtype, shape: [rows, channels]}
        statistics:
          {out: f32, shape: [3, channels], dense: true,
           about: 'The means, 1 / sqrt(variance + epsilon), and the bias, which may then change before the backward call'}
      - fixed: {range: [0, 1], default: 0, about: 'Take `mean` and `variance`, and not those of the rows'}
        mean: {in: parameters, shape: [[channels]], when: fixed}
        variance: {in: parameters, shape: [[channels]], when: fixed, sample: {between: [0.5, 2]}}
    backward: batch_norm_backward

  batch_norm_tracked:
    about: The same with the rows' statistics, towards which it moves the running ones. It needs two rows.
    arguments:
      - *layer
      - momentum: {real: [-inf, inf], default: 0.1}
        running_mean: {inout: parameters, shape: [[channels]]}
        running_variance: {inout: parameters, shape: [[channels]], sample: {between: [0.5, 2]}, about: Unbiased}
        batches: {inout: i64, shape: [], optional: true, sample: {between: [5, 9]}, about: Goes up by one}

  batch_norm_backward:
    about: The gradients of either.
    arguments:
      rows: batch_norm
      channels: batch_norm
      input: batch_norm
      parameters: batch_norm
      weight: batch_norm
      activation: batch_norm
      slope: batch_norm
      fixed: batch_norm
      statistics: batch_norm
      output:
        {from: batch_norm, optional: true, when: activation != identity,
         about: Needed if there was a residual. It is quicker to leave it out if not}
      grad_output: batch_norm
      grad_input: {from: batch_norm, optional: true}
      grad_weight: batch_norm
      grad_bias: batch_norm
      grad_residual: batch_norm

manifest:
  - {dtype: [f16, bf16, f32]}

cases:
  common: {rows: size, weight: true, bias: true, grad_input: true, grad_weight: true, grad_bias: true}
  test:
    residual:
      {dtype: f16, parameters: f32, size: 700, channels: 96, residual: true, grad_residual: true, output: true,
       activation: relu}
    leaky: {dtype: f32, size: 301, channels: 131, activation: leaky_relu, slope: 0.1}
    fixed: {dtype: f16, size: 37, channels: 16, fixed: 1, activation: relu}
    tracked: {dtype: f32, size: 900, channels: 4, run: [batch_norm_tracked], weight: false, batches: true}
  bench:
    c64: {dtype: f16, parameters: f32, size: 500000, channels: 64, activation: relu}
