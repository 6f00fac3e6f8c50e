# `jit3d train`, with any strategy and degree.
version: 1
problems:
  - {operation: splat, convention: gsplat, backward: 1, sh_degree: [0, 1, 2, 3], absolute_gradient: [0, 1]}
  - {operation: image_loss, backward: 1}
  - {operation: [train_step, densify, adam, gaussians]}
  - {operation: neighbours, size: [65536, 1048576]}
