# A step of Adam over a list of tensors.

sizes: {typical: 1}
template: fitting/adam

operators:
  adam:
    about: Without weight decay. Step 0 has no correction for bias, and later steps have torch's.
    arguments:
      parameters: {inout: f32, list: true}
      gradients: {in: f32, list: true}
      exp_avg: {inout: f32, list: true}
      exp_avg_sq: {inout: f32, list: true, sample: {between: [0.01, 1]}}
      rate: {real: [0, 3.4028235e38], default: 1}
      tensors: {extent: [0, 2147483647]}
      rates: {in: f32, shape: [tensors], optional: true, sample: {between: [0.1, 1]}, about: Each tensor's factor on `rate`}
      beta1: {real: [0, 0.99999994], default: 0.9}
      beta2: {real: [0, 0.99999994], default: 0.999}
      epsilon: {real: [0, 3.4028235e38], default: 1e-8}
      step: {range: [0, 2147483647], default: 0, about: The first that is corrected is 1}
      device_step: {in: i32, shape: [], optional: true, sample: {between: [1, 3]}, about: Added to `step`}
      visible_dtype: {values: [u8, i32], default: u8}
      rows: {extent: [0, 2147483647]}
      visible:
        {in: visible_dtype, shape: [rows], optional: true, counted: true, sample: {between: [0, 1]},
         about: Only the rows of each tensor where this is above 0 change}
      skip: {in: i32, shape: [], optional: true, about: 'Unless this is 0, nothing changes'}

manifest:
  - {}

cases:
  common: {rate: 0.1, rows: 0, tensors: 0}
  test:
    dense: {lengths: 1300x0x7x64, tensors: 4, rates: true, step: 1, device_step: true, skip: true}
    visible: {lengths: 1800x120x40, rows: 40, visible: true}
