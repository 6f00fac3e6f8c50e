# Training Gaussians from 100,000 to some millions. The degree of the harmonics rises as training goes, and the last is
# also rendered without gradients, to evaluate.
version: 1
anchors:
  - &early {operation: splat, backward: 1, sh_degree: [0, 1, 2], size: [100000, 500000]}
  - &late {operation: splat, backward: [0, 1], sh_degree: 3, size: [1000000, 3000000]}
problems:
  # Inria's rasterizer. Its releases with antialiasing also give inverse depths.
  - {<<: *early, convention: inria, inverse_depth: [0, 1]}
  - {<<: *late, convention: inria, inverse_depth: [0, 1]}
  # gsplat's.
  - {<<: *early, convention: gsplat, alpha: 1}
  - {<<: *late, convention: gsplat, alpha: 1}
  # Plain colours: examples/fit_image.c and examples/fit_gaussians.py.
  - {operation: splat, convention: gsplat, features: 3, backward: 1, size: 1000}
  - {operation: splat, convention: gsplat, features: 3, alpha: 1, backward: [0, 1], size: 1000}
