# Cloning, splitting and pruning Gaussians, as docs/training.md describes it.

sizes: {typical: 1}
template: train/densify

operators:
  densify_tally:
    about: Each visible Gaussian adds the length of its gradient on the screen, by half-images, to its sum, and 1 to its count.
    arguments:
      gaussians: {extent: [0, 268435456]}
      width: {range: [1, 32768]}
      height: {range: [1, 32768]}
      radii: {in: i32, shape: [gaussians], sample: {between: [0, 2]}, about: Above 0 if visible}
      screen_gradients: {in: f32, shape: [gaussians, 2], about: By pixels}
      statistics: {inout: f32, shape: [gaussians, 2], compare: {relative_l2: 1e-6}, about: The sum and the count}
      skip: {in: i32, shape: [], optional: true, about: 'Unless this is 0, nothing changes'}

  densify_choose:
    about: Lists the next generation, with each new Gaussian beside its parent. If room is short, the steepest grow.
    arguments:
      gaussians: {extent: [0, 268435456]}
      capacity: {range: [0, 268435456], about: At least `gaussians`}
      threshold: {real: [0, 3.4028235e38], default: 0.0002, about: One whose sum over its count is above this grows}
      split_log_scale: {real: [-inf, inf], about: 'It is split if a scale is above this, and else cloned'}
      most_log_scale: {real: [-inf, inf], default: 3e38, about: 'One is pruned if a scale is above this, even once split'}
      least_logit_opacity: {real: [-inf, inf], default: -5.2933048, about: Or if its opacity is below this}
      log_scales: {in: f32, shape: [gaussians, 3]}
      logit_opacities: {in: f32, shape: [gaussians]}
      statistics: {in: f32, shape: [gaussians, 2], sample: {between: [0, 3]}}
      origins:
        {out: i32, shape: [capacity, 2], count: count,
         about: 'Each one''s old row; and 0 if it is that Gaussian, 1 if its clone, or 2 if one of its halves'}
      count: {out: i32, shape: []}

  densify_gather:
    about: Carries any tensor with a row a Gaussian to the next generation. A row from outside it is zeros.
    arguments:
      gaussians: {extent: [0, 268435456]}
      rows: {extent: [0, 268435456]}
      columns: {extent: [1, 4096]}
      zero_new: {range: [0, 1], default: 0, about: 'Clones and halves get zeros, as an optimizer''s moments should'}
      origins: {in: i32, shape: [rows, 2], sample: {below: [gaussians + 9, 3]}}
      values: {in: f32, shape: [gaussians, columns]}
      gathered: {out: f32, shape: [rows, columns], compare: exact}

  densify_split:
    about: After gathering, moves each half to a draw from its parent's distribution, and divides its scales by 1.6.
    arguments:
      rows: {extent: [0, 268435456]}
      seed: {range: [0, 2147483647], default: 0}
      origins: {in: i32, shape: [rows, 2], sample: {below: [rows, 3]}}
      quats: {in: f32, shape: [rows, 4], about: 'As w, x, y, z, of any length'}
      means: {inout: f32, shape: [rows, 3], compare: {relative_l2: 1e-4}}
      log_scales: {inout: f32, shape: [rows, 3]}

manifest:
  - {}

cases:
  common:
    {gaussians: size, rows: size + 50, columns: 5, width: 64, height: 40, capacity: 2 * size, threshold: 0.8,
     split_log_scale: 0.3, most_log_scale: 0.45, least_logit_opacity: -0.8}
  test:
    tally: {size: 300, skip: true}
    roomy: {run: [densify_choose], size: 700}
    crowded: {run: [densify_choose], size: 700, capacity: size, most_log_scale: 0.95}
    halves: {run: [densify_gather, densify_split], size: 300, zero_new: 1, seed: 7}
  bench:
    tally: {size: 1000000}
    choose: {run: [densify_choose], size: 1000000}
