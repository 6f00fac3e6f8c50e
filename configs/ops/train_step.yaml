# What a step of training needs around the rasterizer, the loss and Adam, so that one graph serves every step.

sizes: {typical: 1}
template: train/step

operators:
  activate:
    about: Takes Gaussians from the form that is trained to the form that is rendered.
    arguments:
      gaussians: {extent: [0, 268435456]}
      log_scales: {in: f32, shape: [gaussians, 3], sample: {between: [-5, 1]}}
      logit_opacities: {in: f32, shape: [gaussians], sample: {between: [-8, 8]}}
      scales: {out: f32, shape: [gaussians, 3]}
      opacities: {out: f32, shape: [gaussians]}
    backward: activate_backward

  activate_backward:
    about: A penalty is the weight in the loss of each scale, or of each opacity.
    arguments:
      gaussians: activate
      scale_penalty: {real: [0, 3.4028235e38], default: 0}
      opacity_penalty: {real: [0, 3.4028235e38], default: 0}
      scales: activate
      opacities: activate
      grad_scales: {from: activate, same_as: grad_log_scales}
      grad_opacities: {from: activate, same_as: grad_logit_opacities}
      grad_log_scales: activate
      grad_logit_opacities: activate

  begin_step:
    about: Fetches the settings and the photo of the step whose number is on the device. Its row is `step` modulo `rows`.
    arguments:
      rows: {extent: [1, 16777216]}
      columns: {extent: [3, 256]}
      stored: {extent: [0, 1099511627776]}
      pixels: {range: [1, 268435456], about: Of the photo}
      step: {in: i32, shape: [], sample: {between: [5, 50]}}
      schedule: {in: f32, shape: [rows, columns], sample: {between: [0, 1]}, about: Each row begins with a background}
      starts:
        {in: i64, shape: [rows], sample: {between: [0, stored - pixels]},
         about: Where each row's photo begins. Pixels outside `photos` are clear}
      photos:
        {in: i32, shape: [stored], dense: true, sample: {between: [-2147483648, 2147483647]},
         about: 'RGBA bytes, with the colours multiplied by alpha'}
      settings: {out: f32, shape: [[columns]], compare: exact, about: The row of `schedule`}
      target: {out: i32, shape: [pixels], dense: true, about: The photo over the background}

  record_step:
    about: Records a step's loss in its row, counts the step, and decides whether it may change the scene.
    arguments:
      rows: {extent: [1, 16777216]}
      loss: {in: f32, shape: [], sample: {between: [2, 3]}}
      pairs: {in: i64, shape: [2], dense: true, sample: {between: [1000, 2000]}, about: The step's j3d_splat_pairs}
      step: {inout: i32, shape: [], sample: {between: [30, 50]}}
      losses: {inout: f32, shape: [rows], compare: exact}
      most_pairs: {inout: i64, shape: [], about: That a step has needed}
      skipped: {inout: i32, shape: [], about: Counts the first step that overflows and all after it. It serves as `skip`}

manifest:
  - {}

cases:
  common: {gaussians: size, rows: 7, columns: 5, stored: 3 * size, pixels: size}
  test:
    activations: {size: 300, scale_penalty: 0.25, opacity_penalty: 0.5}
    begin: {run: [begin_step], size: 300}
    record: {run: [record_step], size: 1}
  bench:
    activations: {size: 1000000}
