# A twelve-layer LiDAR backbone on KITTI, layer by layer. A network file is its own manifest.
version: 1
problems:
  - {operation: voxelize, dtype: f16}
  - {operation: batch_norm, dtype: f16}
  - {operation: map, kind: submanifold, stride: 1x1x1}
  - {operation: map, kind: regular, stride: 2x2x2, dilation: 1x1x1}
  - {operation: map, kind: regular, kernel: 3x1x1, stride: 2x1x1, dilation: 1x1x1}
  - {operation: conv, dtype: f16, in_channels: 4, out_channels: 16, unsorted: 1, size: 20000}
  - {operation: conv, dtype: f16, in_channels: 16, out_channels: [16, 32], unsorted: 1, size: 20000}
  - {operation: conv, dtype: f16, in_channels: 32, out_channels: [32, 64], unsorted: 1, size: 20000}
  - {operation: conv, dtype: f16, in_channels: 64, unsorted: 1, size: 20000}
  - {operation: conv, dtype: f16, in_channels: 64, out_channels: 128, kernel: 3x1x1, unsorted: 1, size: 20000}
