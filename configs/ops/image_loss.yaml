# The loss between a render and a photo, as docs/fitting.md defines it. `size` is the number of pixels.

fields:
  backward: {range: [0, 1], default: 0}
sizes: {typical: 2073600}

operators:
  image_loss:
    about: L1 and SSIM between two batches of images, in one pass. SSIM's window has 11 taps, and sees zeros outside.
    arguments:
      batch: {extent: [1, 65536]}
      channels: {extent: [1, 65536]}
      width: {extent: [1, 65536]}
      height: {extent: [1, 65536]}
      channels_last: {range: [0, 1], default: 0}
      target_channels_last: {range: [0, 1], default: channels_last}
      target_dtype: {values: [f32, u8], default: f32, about: A byte of 255 stands for 1}
      padding: {values: [same, valid], default: same, about: '`valid` leaves a border of 5 out of SSIM''s mean'}
      ssim_weight: {real: [0, 1], default: 0.2}
      c1: {real: [1e-12, 1e12], default: 0.0001}
      c2: {real: [1e-12, 1e12], default: 0.0009}
      image:
        in: f32
        shape: [batch, channels if !channels_last, height, width, channels if channels_last]
        sample: {between: [0, 1]}
      target:
        in: target_dtype
        shape: [batch, channels if !target_channels_last, height, width, channels if target_channels_last]
        sample: {between: [0, 1]}
      loss: {out: f32, shape: [], about: (1 - ssim_weight) * l1 + ssim_weight * (1 - ssim)}
      l1: {out: f32, shape: [], optional: true, about: The mean absolute difference}
      ssim: {out: f32, shape: [], optional: true}
      mse: {out: f32, shape: [], optional: true, about: The mean squared difference}
      ssim_map:
        {out: f32, shape: [batch, channels, height, width], optional: true, compare: {relative_l2: 1e-5},
         about: With its border}
      slopes: {out: buffer, when: backward, about: Each pixel's derivatives of SSIM}
    size: min(batch * height * width, 2147483647)
    backward: image_loss_backward

  image_loss_backward:
    about: A gradient that is left out is zero. `target` gets none.
    arguments:
      batch: image_loss
      channels: image_loss
      width: image_loss
      height: image_loss
      channels_last: image_loss
      target_channels_last: image_loss
      target_dtype: image_loss
      padding: image_loss
      ssim_weight: image_loss
      image: image_loss
      target: image_loss
      slopes: image_loss
      grad_loss: {from: image_loss, optional: true}
      grad_l1: {from: image_loss, optional: true}
      grad_ssim: {from: image_loss, optional: true}
      grad_mse: {from: image_loss, optional: true}
      grad_ssim_map: {from: image_loss, optional: true}
      grad_image: {from: image_loss, compare: {relative_l2: 2e-5}}
    size: min(batch * height * width, 2147483647)

manifest:
  - {backward: [0, 1]}

cases:
  common: {batch: 1, channels: 3, width: 'min(size / 20 + 11, 1920)', height: 'max(size / width, 11)', grad_loss: true}
  tune: {}
  test:
    photo:
      {backward: 1, size: 2300, channels: 2, padding: valid, target_channels_last: 1, target_dtype: u8,
       target: {between: [0, 255]}, l1: true, ssim: true, mse: true, grad_l1: true, grad_ssim: true, grad_mse: true}
    map: {backward: 1, size: 1, batch: 2, channels: 2, width: 7, height: 3, channels_last: 1, ssim_map: true, grad_ssim_map: true}
  bench:
    planar: {backward: 1}
    channels_last: {backward: 1, channels_last: 1, padding: valid}

variants:
  tiles:
    template: fitting/image_loss
    space: {ROWS: [8, 12, 16]}

defaults:
  - use: tiles ROWS=16
