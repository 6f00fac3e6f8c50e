# Every operation at its common widths. Generated from configs/ops/: do not edit.
version: 1
problems:
  - {operation: bev, dtype: [f16, f32], channels: [64, 80], channels_first: [0, 1]}
  - {operation: bev_fused, dtype: [f16, f32], channels: [64, 80], channels_first: [0, 1]}
  - {operation: conv, dtype: [f16, bf16, f32], in_channels: [16, 32, 64, 128, 256], size: 125000}
  - {operation: conv, dtype: [f16, bf16, f32], in_channels: 4, out_channels: 16, size: 125000}
  - {operation: conv, dtype: tf32, in_channels: [32, 64, 128], size: 125000}
  - {operation: conv, dtype: f16, in_channels: 64, unsorted: 1, size: 20000}
  - {operation: conv_backward, dtype: [f16, bf16, f32, tf32], in_channels: [32, 64, 128], size: 125000}
  - {operation: conv_backward, dtype: [f16, bf16], in_channels: [16, 256], size: 125000}
  - {operation: conv_grouped, dtype: f16, in_channels: 128, groups: [4, 128], size: 125000}
  - {operation: conv_grouped_backward, dtype: f16, in_channels: 128, groups: [4, 128], size: 125000}
  - {operation: curve_codes}
  - {operation: dense, dtype: [f16, f32], channels: 64}
  - {operation: fps, few_samples: [0, 1], size: [1024, 4096, 16384, 131072]}
  - {operation: fps_matrix, size: [512, 4096]}
  - {operation: global_pool, dtype: [f16, f32], channels: 64, average: [0, 1]}
  - {operation: map, kind: [regular, transposed], kernel: [3x3x3, 2x2x2], stride: 2, backward: [0, 1]}
  - {operation: pool, dtype: [f16, f32], channels: 64, mode: [max, max_from_zero, average]}
  - {operation: rearrange, dtype: [f16, bf16, f32, i32, i64]}
  - {operation: rowwise, dtype: [f16, bf16, f32]}
  - {operation: segment_map}
  - {operation: segment_reduce, dtype: [f16, bf16, f32], reduce: [sum, mean, min, max]}
  - {operation: sparse_add, dtype: [f16, f32], channels: 64}
  - {operation: splat, sh_degree: [0, 1, 2, 3], backward: [0, 1], size: 1000000}
  - {operation: splat, sh_degree: 3, fast: 1, size: 1000000}
  - {operation: splat, convention: gsplat, features: [3, 32], alpha: 1, backward: 1, size: 1000000}
  - {operation: voxelize, dtype: [f16, bf16, f32]}
