# Training a sparse U-Net under autocast: Pointcept's SpUNet in f16 on a room of 120,000 voxels, and
# examples/train_unet.py. An input gradient is a `conv` with the layer's two widths swapped.
version: 1
problems:
  - {operation: map, kernel: [5x5x5, 3x3x3], stride: 1x1x1, backward: 1}
  - {operation: map, kind: regular, kernel: 2x2x2, stride: 2x2x2, dilation: 1x1x1, backward: 1}
  - {operation: batch_norm, dtype: [f16, bf16, f32]}

  # The stem and the encoder.
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 6, out_channels: 32, kernel: 5x5x5, size: 120000}
  - {operation: conv, dtype: f16, in_channels: 32, out_channels: 6, kernel: 5x5x5, size: 120000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 32, kernel: 2x2x2, size: 30000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 32, size: 30000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 32, out_channels: 64, kernel: 2x2x2, size: 7500}
  - {operation: conv, dtype: f16, in_channels: 64, out_channels: 32, kernel: 2x2x2, size: 7500}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 64, size: 7500}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 64, out_channels: 128, kernel: 2x2x2, size: 2000}
  - {operation: conv, dtype: f16, in_channels: 128, out_channels: 64, kernel: 2x2x2, size: 2000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 128, size: 2000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 128, out_channels: 256, kernel: 2x2x2, size: 500}
  - {operation: conv, dtype: f16, in_channels: 256, out_channels: 128, kernel: 2x2x2, size: 500}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 256, size: 500}

  # The decoder.
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 256, kernel: 2x2x2, size: 2000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 384, out_channels: 256, size: 2000}
  - {operation: conv, dtype: f16, in_channels: 256, out_channels: 384, size: 2000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 256, size: 2000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 256, out_channels: 128, kernel: 2x2x2, size: 7500}
  - {operation: conv, dtype: f16, in_channels: 128, out_channels: 256, kernel: 2x2x2, size: 7500}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 192, out_channels: 128, size: 7500}
  - {operation: conv, dtype: f16, in_channels: 128, out_channels: 192, size: 7500}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 128, size: 7500}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 128, out_channels: 96, kernel: 2x2x2, size: 30000}
  - {operation: conv, dtype: f16, in_channels: 96, out_channels: 128, kernel: 2x2x2, size: 30000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 128, out_channels: 96, size: 30000}
  - {operation: conv, dtype: f16, in_channels: 96, out_channels: 128, size: 30000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 96, size: 30000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 96, kernel: 2x2x2, size: 120000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 128, out_channels: 96, size: 120000}
  - {operation: conv, dtype: f16, in_channels: 96, out_channels: 128, size: 120000}
  - {operation: [conv, conv_backward], dtype: f16, in_channels: 96, size: 120000}

  # The example: bf16 on a GPU, and f32 on the host.
  - {operation: map, kind: regular, stride: 2x2x2, dilation: 1x1x1, backward: 1}
  - {operation: [conv, conv_backward], dtype: [bf16, f32], in_channels: 32, size: 10000}
