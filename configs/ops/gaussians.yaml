# What is computed for each Gaussian on its own, outside the rasterizer. docs/fitting.md has the formulas.

sizes: {typical: 1, largest: 268435456}
template: fitting/gaussians

operators:
  gaussian_covariances:
    about: R S S' R', for the rotation R of a quaternion and the diagonal S of the scales.
    arguments:
      gaussians: &gaussians {extent: [0, 268435456]}
      inverse: {range: [0, 1], default: 0, about: Give precision matrices}
      triangle: {range: [0, 1], default: 0, about: 'Give only xx, xy, xz, yy, yz, zz'}
      quats: &quats {in: f32, shape: [gaussians, 4], about: 'As w, x, y, z, of any length'}
      scales: {in: f32, shape: [gaussians, 3], sample: {between: [0.3, 2]}}
      matrices: {out: f32, shape: [gaussians, ['triangle ? 6 : 3', 3 if !triangle]], compare: &close {relative_l2: 2e-6}}
    backward: gaussian_covariances_backward

  gaussian_covariances_backward:
    about: The gradient on the matrices need not be symmetric.
    arguments:
      gaussians: gaussian_covariances
      inverse: gaussian_covariances
      triangle: gaussian_covariances
      quats: gaussian_covariances
      scales: gaussian_covariances
      grad_matrices: gaussian_covariances
      grad_quats: {from: gaussian_covariances, compare: *close}
      grad_scales: {from: gaussian_covariances, compare: *close}

  harmonics:
    about: Sums real spherical harmonics in each row's direction. Nothing is added to the sum, and it is not clamped.
    arguments:
      gaussians: *gaussians
      degree: {range: [0, 4]}
      terms: {extent: [1, 65536], about: At least (degree + 1)^2}
      directions: {in: f32, shape: [gaussians, 3], about: Of any length}
      coefficients: {in: f32, shape: [gaussians, [terms, 3]]}
      mask: {in: u8, shape: [gaussians], optional: true, sample: {between: [0, 3]}, about: Rows where it is 0 give 0}
      colors: {out: f32, shape: [gaussians, 3]}
    backward: harmonics_backward

  harmonics_backward:
    about: Coefficients above the degree get zero.
    arguments:
      gaussians: harmonics
      degree: harmonics
      terms: harmonics
      directions: harmonics
      coefficients: harmonics
      mask: harmonics
      grad_colors: harmonics
      grad_directions: {from: harmonics, optional: true, compare: *close}
      grad_coefficients: {from: harmonics, optional: true}

  mcmc_relocation:
    about: The opacity and scales at which several copies of a Gaussian look like the one.
    arguments:
      gaussians: *gaussians
      opacities: {in: f32, shape: [gaussians], sample: {between: [0, 1]}}
      scales: {in: f32, shape: [gaussians, 3], sample: {between: [0.3, 2]}}
      ratios: {in: i32, shape: [gaussians], sample: {between: [0, 55]}, about: 'The copies, which count as 1 to 51'}
      least_opacity: {real: [0, 0.5], default: 0, about: New opacities are raised to it before the scales are found}
      new_opacities: {out: f32, shape: [gaussians], compare: *close}
      new_scales: {out: f32, shape: [gaussians, 3], compare: *close}

  mcmc_noise:
    about: Moves each faint Gaussian by its covariance times a standard normal vector.
    arguments:
      gaussians: *gaussians
      means: {inout: f32, shape: [gaussians, 3], counted: true}
      log_scales: {in: f32, shape: [gaussians, 3], sample: {between: [-2, 0]}}
      quats: *quats
      logit_opacities: {in: f32, shape: [gaussians], sample: {between: [-7, 0]}}
      strength: {real: [0, 3.4028235e38]}
      rate: {in: f32, shape: [], optional: true, sample: {between: [0.5, 1]}, about: A factor on `strength`}
      threshold: {real: [0, 1], default: 0.005, about: The opacity that gets half the strength}
      steepness: {real: [0, 3.4028235e38], default: 100}
      normals: {in: f32, shape: [gaussians, 3], optional: true, about: Without these they are drawn}
      seed: {range: [0, 2147483647], default: 0}
      device_step: {in: i32, shape: [], optional: true, sample: {between: [1, 30000]}, about: Each has other draws}
      skip: {in: i32, shape: [], optional: true, about: 'Unless this is 0, nothing changes'}

  neighbour_scales:
    about: First scales, from each point's three nearest others, or as many as it has.
    arguments:
      gaussians: *gaussians
      squared_distances:
        {in: f32, shape: [gaussians, 4], sample: {between: [0, 3]}, about: 'From `knn` among the points, so the first is its own'}
      factor: {real: [1e-30, 1e30], default: 1, about: On the scales}
      mean_squares: {out: f32, shape: [gaussians]}
      log_scales:
        {out: f32, shape: [gaussians, 3], optional: true, about: Of the root of a mean square that is raised to 1e-7}

manifest:
  - {}

cases:
  common: {gaussians: size}
  test:
    covariances: {size: 270}
    precisions: {size: 30, inverse: 1, triangle: 1}
    harmonics:
      {run: [harmonics, harmonics_backward], size: 70, degree: 4, terms: 27, mask: true, grad_directions: true,
       grad_coefficients: true}
    relocation: {run: [mcmc_relocation], size: 100, least_opacity: 0.005}
    noise: {run: [mcmc_noise], size: 100, strength: 2, rate: true, seed: 7, device_step: true, skip: true}
    first_scales: {run: [neighbour_scales], size: 30, factor: 0.1, log_scales: true}
  bench:
    covariances: {size: 1000000}
    harmonics: {run: [harmonics, harmonics_backward], size: 1000000, degree: 3, terms: 16, grad_coefficients: true}
    noise: {run: [mcmc_noise], size: 1000000, strength: 1}
