# A step of Adam, over a list of tensors or over the harmonics of Gaussians.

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

  adam_harmonics:
    about: >-
      Adam on the harmonics after the constant one. Where one camera sees the Gaussians, their gradient follows from that
      one's, and so never reaches memory.
    arguments:
      rows: adam
      terms: {extent: [1, 24], about: At least (degree + 1)^2 - 1}
      degree: {range: [1, 4], about: The active one. Higher terms have a gradient of zero}
      parameters: &terms {inout: f32, shape: [rows, [terms, 3]], dense: true}
      exp_avg: *terms
      exp_avg_sq: {<<: *terms, sample: {between: [0.01, 1]}}
      means: {in: f32, shape: [rows, 3], dense: true, about: As they were rendered}
      position: {in: f32, shape: [[3]], about: The camera's}
      grad_constant: {in: f32, shape: [rows, 3], dense: true, about: '`grad_sh` of a `splat_backward` with `sh_rest`'}
      rate: adam
      rates: {in: f32, shape: [], optional: true, sample: {between: [0.1, 1]}, about: A factor on `rate`}
      beta1: adam
      beta2: adam
      epsilon: adam
      step: adam
      device_step: adam
      visible_dtype: adam
      visible: {from: adam, sample: {between: [0, 1]}}
      skip: adam

manifest:
  - {}

cases:
  common: {rate: 0.1, rows: 0, tensors: 0}
  test:
    dense: {lengths: 1300x0x7x64, tensors: 4, rates: true, step: 1, device_step: true, skip: true}
    visible: {lengths: 1800x120x40, rows: 40, visible: true}
    harmonics: {run: [adam_harmonics], rows: 150, terms: 15, degree: 3, rates: true, step: 1, device_step: true, skip: true}
    visible_harmonics: {run: [adam_harmonics], rows: 70, terms: 24, degree: 2, visible: true}
