# BEVFusion's inference on nuScenes, through the Python drop-ins: its LiDAR encoder in f16, with axes in the order
# x, y, z, and the pooling of six cameras' 118 x 32 x 88 points. Sizes are those of ten sweeps, roughly.
version: 1
anchors:
  - &layer {operation: conv, dtype: f16, unsorted: [0, 1]} # the first layers on a map take its rows as they lie
  - &strided {operation: map, kind: regular, dilation: 1x1x1, inverse: 1}
problems:
  - {operation: voxelize, dtype: f32}
  - {operation: map, kind: submanifold, stride: 1x1x1}
  - {<<: *strided, kernel: 3x3x3, stride: 2x2x2}
  - {<<: *strided, kernel: 1x1x3, stride: 1x1x2}
  - {<<: *layer, in_channels: [5, 16], out_channels: 16, size: 100000}
  - {<<: *layer, in_channels: [16, 32], out_channels: 32, size: 120000}
  - {<<: *layer, in_channels: [32, 64], out_channels: 64, size: 60000}
  - {<<: *layer, in_channels: [64, 128], out_channels: 128, unsorted: 0, size: 25000}
  - {<<: *layer, in_channels: 128, kernel: 1x1x3, unsorted: 1, size: 20000}
  - {operation: batch_norm, dtype: f16}
  - {operation: dense, dtype: f16, channels: 128}
  - {operation: bev, dtype: f32, channels: 80, channels_first: 1, size: 1993728}
