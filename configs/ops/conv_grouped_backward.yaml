# The gradients of `conv_grouped`. As in `conv_backward`, the variants are the weight gradient's.

fields:
  dtype: {values: [f16, bf16, f32, tf32], about: As in conv}
  in_channels: {range: [2, 65536]}
  out_channels: {range: [2, 65536], default: in_channels}
  kernel: {range: [1, 4095], length: any, default: 3x3x3}
  groups: {range: [2, 65536], default: in_channels, about: It divides both channel counts}
sizes: {typical: 100000, largest: 268435456}

operators:
  conv_grouped_backward:
    about: As conv_backward, for conv_grouped.
    arguments:
      map: {in: handle}
      outputs: {range: [0, 268435456]}
      inverse: {range: [0, 1], default: 0}
      inputs: {range: [0, 268435456]}
      grad_output: {in: dtype, shape: [outputs, out_channels]}
      input: {in: dtype, shape: [inputs, in_channels], optional: true}
      weight: {in: dtype, shape: &weight [out_channels, [kernel, in_channels / groups]], dense: true, optional: true}
      f32_grad_weight: {range: [0, 1], default: 0}
      f32_grad_bias: {range: [0, 1], default: 0}
      grad_input: {out: dtype, shape: [inputs, in_channels], optional: true, when: weight}
      grad_weight: {out: 'f32_grad_weight ? f32 : dtype', shape: *weight, dense: true, optional: true, when: input}
      grad_bias: {out: 'f32_grad_bias ? f32 : dtype', shape: [[out_channels]], optional: true}
    size: outputs

  conv_grouped_backward_prepare:
    about: As conv_backward_prepare.
    arguments: {map: conv_grouped_backward, outputs: conv_grouped_backward, inverse: conv_grouped_backward}
    size: outputs

manifest:
  - {dtype: f16, in_channels: 128, groups: [4, 128], size: 125000}

cases:
  common:
    {prepare: [submanifold_map, conv_grouped_backward_prepare], run: [conv_grouped_backward], backward: 1, sites: size,
     inputs: size, outputs: size, input: true, weight: true, grad_input: true, grad_weight: true, grad_bias: true}
  special:
    {when: kernel % 2 == 0, prepare: [strided_map, conv_grouped_backward_prepare], kind: transposed, capacity: size,
     uncapped_count: true}
  tune: {weight: false, grad_bias: false, f32_grad_weight: 1}
  test:
    depthwise: {dtype: f16, in_channels: 48, size: 200}
    wide: {dtype: f16, in_channels: 48, groups: 2, size: 100, f32_grad_weight: 1}
  bench:
    depthwise: {dtype: f16, in_channels: 128, size: 125000}

variants:
  direct:
    template: spconv/wgrad_direct
    space: {BLOCKS: [4, 8], LANES: [4, 8, 16]}
  wgmma:
    template: spconv/wgrad_wgmma
    space: {BLOCKS: [2, 3], TILE_OUT: [64, 128], TILE_IN: [64, 128], STAGES: [3], OVERLAP: [0]}
    worth_trying: &suits_problem >-
      TILE_OUT < 2 * max(out_channels / groups, 16) && 2 * TILE_OUT >= min(out_channels / groups, 128) &&
      TILE_IN < 2 * max(in_channels / groups, 16) && 2 * TILE_IN >= min(in_channels / groups, 128)
  mma:
    template: spconv/wgrad_mma
    space: {BLOCKS: [4, 8], TILE_OUT: [16, 32, 64], TILE_IN: [16, 32, 64], STAGES: [2]}
    worth_trying: *suits_problem
  portable:
    template: spconv/wgrad_portable
    space: {BLOCKS: [4, 8], TILE_OUT: [16, 32, 64], TILE_IN: [16, 32, 64], SIDE: [2, 4, 8], STAGES: [2]}
    worth_trying: *suits_problem

defaults:
  - {use: direct BLOCKS=8 LANES=8, when: 'min(in_channels, out_channels) < 8 * groups'}

  - use: wgmma BLOCKS=2 TILE_OUT=128 TILE_IN=128 STAGES=3 OVERLAP=0
    when: min(in_channels, out_channels) > 64 * groups
  - use: wgmma BLOCKS=3 TILE_OUT=64 TILE_IN=64 STAGES=3 OVERLAP=0
    when: &wide max(in_channels, out_channels) > 32 * groups

  - {use: mma BLOCKS=4 TILE_OUT=64 TILE_IN=64 STAGES=2, when: *wide}
  - {use: mma BLOCKS=4 TILE_OUT=32 TILE_IN=32 STAGES=2, when: &medium 'max(in_channels, out_channels) > 16 * groups'}
  - {use: mma BLOCKS=8 TILE_OUT=16 TILE_IN=16 STAGES=2}

  - {use: portable BLOCKS=4 TILE_OUT=64 TILE_IN=64 SIDE=8 STAGES=2, when: *wide}
  - {use: portable BLOCKS=8 TILE_OUT=32 TILE_IN=32 SIDE=4 STAGES=2, when: *medium}
  - {use: portable BLOCKS=8 TILE_OUT=16 TILE_IN=16 SIDE=2 STAGES=2}
