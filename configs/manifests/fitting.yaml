# What a step of training Gaussians takes beside the rasterizer, which splat_training.yaml has.
version: 1
problems:
  - {operation: image_loss, backward: [0, 1], size: [250000, 2073600]}
  - {operation: adam}
  - {operation: gaussians}
  - {operation: neighbours, size: [10000, 1000000]}
