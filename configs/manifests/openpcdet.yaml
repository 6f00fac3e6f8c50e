# Training and evaluating OpenPCDet's SECOND, Voxel R-CNN, PV-RCNN and Part-A2 on KITTI, and CenterPoint and VoxelNeXt on
# nuScenes, in f32. An input gradient is a `conv` with the layer's two widths swapped. Sizes are a batch's, roughly.
version: 1
anchors:
  - &trained {operation: [conv, conv_backward], dtype: f32, size: 100000}
  - &forward {operation: conv, dtype: f32, size: 100000}
  - &first {operation: conv, dtype: f32, unsorted: 1, size: 100000} # in evaluation, the first layers on a map
  - &strided {operation: map, kind: regular, inverse: [0, 1], backward: [0, 1]}
problems:
  - {operation: batch_norm, dtype: f32}
  - {operation: map, kind: submanifold, kernel: 3x3x3, stride: 1x1x1, backward: [0, 1]}
  - {<<: *strided, kernel: 3x3x3, stride: 2x2x2, dilation: 1x1x1}
  - {<<: *strided, kernel: 3x1x1, stride: 2x1x1, dilation: 1x1x1}
  - {operation: dense, dtype: f32, channels: 128}

  # The backbones, and Part-A2's decoder and head.
  - {<<: *trained, in_channels: [4, 5, 16, 32], out_channels: 16}
  - {<<: *trained, in_channels: [16, 32, 64], out_channels: 32}
  - {<<: *trained, in_channels: [4, 16, 32, 64, 128], out_channels: 64}
  - {<<: *trained, in_channels: [64, 128], out_channels: 128}
  - {<<: *trained, in_channels: [64, 128], out_channels: 128, kernel: 3x1x1}
  - {<<: *forward, in_channels: 16, out_channels: [4, 5]}
  - {<<: *forward, in_channels: 64, out_channels: [4, 16]}
  - {<<: *forward, in_channels: 128, out_channels: 64, kernel: 3x1x1}
  - {<<: *first, in_channels: [4, 5, 16, 32], out_channels: 16}
  - {<<: *first, in_channels: [16, 32, 64], out_channels: 32}
  - {<<: *first, in_channels: [4, 16, 32, 64], out_channels: 64}
  - {<<: *first, in_channels: [64, 128], out_channels: 128, kernel: 3x1x1}

  # VoxelNeXt's layers from above.
  - {operation: map, kind: submanifold, kernel: 3x3, stride: 1x1, backward: [0, 1]}
  - {<<: *strided, kernel: 3x3, stride: 1x1, dilation: 1x1}
  - {<<: *trained, in_channels: 128, kernel: 3x3}

  # Key points and RoIs.
  - {operation: fps, few_samples: 0, size: 20000}
  - {operation: neighbours, size: [4096, 32768]}
  - {operation: voxel_query, size: 55296}
  - {operation: group, dtype: f32, size: [4096, 55296]}
  - {operation: box_overlap, size: 65536}
  - {operation: box_nms, size: [4096, 9000]}
  - {operation: [points_in_boxes, roi_pool]}
