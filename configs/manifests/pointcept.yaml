# Pointcept's four ScanNet models, which train under f16 autocast and evaluate in f32. SpUNet's training is in unet.yaml.
version: 1
anchors:
  - &trained {operation: [conv, conv_backward], dtype: f16}
  - &evaluated {operation: conv, dtype: f32, unsorted: [0, 1]} # the first layers on a map take its rows as they lie
  - &halving {<<: *evaluated, kernel: 2x2x2}
problems:
  # The layers that SpUNet and Point Transformer V3 share.
  - {operation: map, kernel: [5x5x5, 3x3x3], stride: 1x1x1, backward: [0, 1]}
  - {<<: *evaluated, in_channels: 6, out_channels: 32, kernel: 5x5x5, size: 120000}
  - {<<: *evaluated, in_channels: [32, 64], size: 60000}
  - {<<: *evaluated, in_channels: [128, 256], size: 7500}

  # SpUNet's others.
  - {operation: batch_norm, dtype: f32}
  - {operation: map, kind: regular, kernel: 2x2x2, stride: 2x2x2, dilation: 1x1x1, inverse: 1}
  - {<<: *halving, in_channels: 32, out_channels: [32, 64], size: 30000}
  - {<<: *halving, in_channels: [64, 256], out_channels: 128, size: 7500}
  - {<<: *halving, in_channels: [128, 256], out_channels: 256, size: 2000}
  - {<<: *halving, in_channels: [128, 96], out_channels: 96, size: 120000}
  - {<<: *evaluated, in_channels: 384, out_channels: 256, size: 2000}
  - {<<: *evaluated, in_channels: 192, out_channels: 128, size: 7500}
  - {<<: *evaluated, in_channels: [128, 96], out_channels: 96, size: 120000}

  # V3's others. An input gradient is a `conv` with the layer's two widths swapped.
  - {<<: *trained, in_channels: 6, out_channels: 32, kernel: 5x5x5, size: 300000}
  - {operation: conv, dtype: f16, in_channels: 32, out_channels: 6, kernel: 5x5x5, size: 300000}
  - {<<: *trained, in_channels: [32, 64], size: 300000}
  - {<<: *trained, in_channels: [128, 256], size: 20000}
  - {<<: *trained, in_channels: 512, size: 2000}
  - {<<: *evaluated, in_channels: 512, size: 500}

  # The sampling of V1, the searches of V1 and V2, and the pooling of V2 and V3.
  - {operation: fps, few_samples: 0, size: 100000}
  - {operation: fps, few_samples: 1, size: 1500}
  - {operation: neighbours, size: [75000, 300000]}
  - {operation: group, dtype: f32, size: 300000}
  - {operation: segment_reduce, dtype: f32, reduce: [mean, min, max], size: 300000}
  - {operation: segment_reduce, dtype: f16, reduce: max, size: 300000}
