# A convolution's gradients. The input gradient is a `conv` of its own, so the variants here are the weight gradient's.
# BLOCKS is how many blocks to launch for each multiprocessor.

fields:
  dtype: {values: [f16, bf16, f32, tf32], about: 'With tf32 the tensors are f32, and products may keep 10 bits of each fraction'}
  in_channels: {range: [1, 65536]}
  out_channels: {range: [1, 65536], default: in_channels}
  kernel: {range: [1, 4095], length: any, default: 3x3x3, about: Up to 4095 taps in all}
sizes: {typical: 100000, largest: 268435456}

operators:
  conv_backward:
    about: The gradients of sum + bias. The map needs `backward`.
    arguments:
      map: {in: handle}
      outputs: {range: [0, 268435456], about: As many as the map has}
      inverse: {range: [0, 1], default: 0}
      inputs: {range: [0, 268435456], about: Likewise}
      grad_output: {in: dtype, shape: [outputs, out_channels]}
      input: {in: dtype, shape: [inputs, in_channels], optional: true}
      weight: {in: dtype, shape: [out_channels, [kernel, in_channels]], dense: true, optional: true}
      f32_grad_weight: {range: [0, 1], default: 0, about: Leave it unrounded}
      f32_grad_bias: {range: [0, 1], default: 0}
      grad_input: {out: dtype, shape: [inputs, in_channels], optional: true, when: weight}
      grad_weight:
        {out: 'f32_grad_weight ? f32 : dtype', shape: [out_channels, [kernel, in_channels]], dense: true, optional: true,
         when: input}
      grad_bias: {out: 'f32_grad_bias ? f32 : dtype', shape: [[out_channels]], optional: true}
    size: outputs

  conv_backward_prepare:
    about: Adds to the map what the gradients want of it, as their first call would.
    arguments: {map: conv_backward, outputs: conv_backward, inverse: conv_backward}
    size: outputs

manifest:
  - {dtype: [f16, bf16, f32, tf32], in_channels: [32, 64, 128], size: 125000}
  - {dtype: [f16, bf16], in_channels: [16, 256], size: 125000}

cases:
  common:
    {prepare: [submanifold_map], run: [conv_backward], backward: 1, sites: size, inputs: size, outputs: size,
     input: true, weight: true, grad_input: true, grad_weight: true, grad_bias: true}
  special: {when: kernel % 2 == 0, prepare: [strided_map], kind: transposed, capacity: size, uncapped_count: true}
  tune: {weight: false, grad_bias: false, f32_grad_weight: 1}
  test:
    f16: {dtype: f16, in_channels: 64, size: 1000}
    bf16: {dtype: bf16, in_channels: 64, size: 1000, f32_grad_weight: 1, f32_grad_bias: 1}
    tf32: {dtype: tf32, in_channels: 64, size: 1000}
    f32: {dtype: f32, in_channels: 64, size: 1000}
    odd_width: {dtype: f16, in_channels: 19, size: 1000, prepare: [submanifold_map, conv_backward_prepare]}
    strided:
      {dtype: f16, in_channels: 16, size: 1000, prepare: [strided_map], kind: regular, stride: 2, padding: 1x1x1,
       capacity: 4 * size, outputs: capacity}
  bench:
    c64: {dtype: f16, in_channels: 64, size: 125000}
    c64_f32: {dtype: f32, in_channels: 64, size: 125000}

variants:
  wgmma:
    template: spconv/wgrad_wgmma
    space:
      BLOCKS: [1, 2, 3, 4, 6]
      TILE_OUT: [64, 128, 192, 256]
      TILE_IN: [64, 128, 192, 256]
      STAGES: [2, 3, 4, 6]
      OVERLAP: [0, 1]
    # Tiles that waste under 64 channels and are not much smaller than the weight; one or two rounds of blocks.
    worth_trying: >-
      round_up(out_channels, TILE_OUT) - out_channels < 64 && round_up(in_channels, TILE_IN) - in_channels < 64 &&
      (4 * TILE_OUT > min(out_channels, 256) || out_channels % 128 != 0) &&
      (4 * TILE_IN > min(in_channels, 256) || in_channels % 128 != 0) &&
      BLOCKS * STAGES * (TILE_OUT + TILE_IN) <= (TILE_OUT + TILE_IN > 256 ? 3584 : 1792)
  mma:
    template: spconv/wgrad_mma
    space:
      BLOCKS: [2, 4, 8]
      TILE_OUT: [16, 32, 64, 128]
      TILE_IN: [16, 32, 64, 128]
      STAGES: [2, 3, 4]
    worth_trying: &suits_problem >-
      TILE_OUT < 2 * max(out_channels, 16) && 2 * TILE_OUT > min(out_channels, 127) &&
      TILE_IN < 2 * max(in_channels, 16) && 2 * TILE_IN > min(in_channels, 127)
  split_wgmma:
    template: spconv/wgrad_split_wgmma
    space:
      BLOCKS: [1, 2, 3, 4]
      TILE_OUT: [64, 128]
      TILE_IN: [64, 128]
      STAGES: [2, 3, 4]
    worth_trying: TILE_OUT < 2 * out_channels && TILE_IN < 2 * in_channels
  split:
    template: spconv/wgrad_split
    space:
      BLOCKS: [2, 4, 8, 16]
      TILE_OUT: [32, 64, 128]
      TILE_IN: [32, 64, 128]
      WAVE_IN: [32, 64]
      STAGES: [2, 3]
    worth_trying: *suits_problem
  portable:
    template: spconv/wgrad_portable
    space:
      BLOCKS: [2, 4, 8]
      TILE_OUT: [16, 32, 64, 128]
      TILE_IN: [16, 32, 64, 128]
      SIDE: [2, 4, 8]
      STAGES: [2, 3]
    worth_trying: *suits_problem

# The first that applies to the problem, the target and the compiler.
defaults:
  - {use: split_wgmma BLOCKS=1 TILE_OUT=128 TILE_IN=128 STAGES=4, when: out_channels > 64 && in_channels > 64}
  - {use: split_wgmma BLOCKS=4 TILE_OUT=64 TILE_IN=64 STAGES=2, when: out_channels > 32 && in_channels > 32}
  - {use: split BLOCKS=16 TILE_OUT=32 TILE_IN=32 WAVE_IN=32 STAGES=2, when: out_channels >= 32 && in_channels >= 32}

  - use: wgmma BLOCKS=2 TILE_OUT=128 TILE_IN=256 STAGES=4 OVERLAP=1
    when: out_channels > 64 && in_channels > 192
  - {use: wgmma BLOCKS=2 TILE_OUT=128 TILE_IN=128 STAGES=3 OVERLAP=0, when: &wide out_channels > 64 && in_channels > 64}
  - use: wgmma BLOCKS=4 TILE_OUT=64 TILE_IN=64 STAGES=3 OVERLAP=0
    when: out_channels > 16 && in_channels > 16 && size > 65536
  - {use: wgmma BLOCKS=3 TILE_OUT=64 TILE_IN=64 STAGES=4 OVERLAP=0, when: &medium out_channels > 32 || in_channels > 32}

  - {use: mma BLOCKS=4 TILE_OUT=128 TILE_IN=64 STAGES=2, when: *wide}
  - {use: mma BLOCKS=4 TILE_OUT=64 TILE_IN=64 STAGES=2, when: *medium}
  - {use: mma BLOCKS=4 TILE_OUT=32 TILE_IN=32 STAGES=2, when: &narrow out_channels > 16 || in_channels > 16}
  - {use: mma BLOCKS=8 TILE_OUT=16 TILE_IN=16 STAGES=2}

  - {use: portable BLOCKS=4 TILE_OUT=64 TILE_IN=64 SIDE=8 STAGES=2, when: *medium}
  - {use: portable BLOCKS=8 TILE_OUT=32 TILE_IN=32 SIDE=4 STAGES=2, when: *narrow}
  - {use: portable BLOCKS=8 TILE_OUT=16 TILE_IN=16 SIDE=2 STAGES=2}

# What automatic tuning tries beside the default. `warm` compiles these too, so keep it short.
shortlist:
  - {use: mma BLOCKS=2 TILE_OUT=128 TILE_IN=128 STAGES=2, when: *wide}
  - {use: mma BLOCKS=2 TILE_OUT=64 TILE_IN=64 STAGES=3, when: *medium}
  - {use: mma BLOCKS=4 TILE_OUT=32 TILE_IN=32 STAGES=3, when: out_channels <= 64 && in_channels <= 64}
