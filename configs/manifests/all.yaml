# Every operation at its common widths.
version: 1
problems:
  - {operation: conv, dtype: [f16, bf16, f32], in_channels: [16, 32, 64, 128, 256], size: 125000}
  - {operation: conv, dtype: [f16, bf16, f32], in_channels: 4, out_channels: 16, size: 125000}
  - {operation: fps, size: [1024, 4096, 16384]}
