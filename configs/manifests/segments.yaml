# Reductions over segments, and the curves by which points are put in series.
version: 1
problems:
  - {operation: segment_map}
  # Dynamic voxel and pillar encoders, and the grid pooling of Point Transformer V2.
  - {operation: segment_reduce, dtype: f32, reduce: [sum, mean, min, max], size: [400000, 100000]}
  # Point Transformer V3 under autocast, stage by stage.
  - {operation: segment_reduce, dtype: [f16, bf16], reduce: [mean, max], size: [400000, 100000, 25000, 6000]}
  - {operation: curve_codes}
