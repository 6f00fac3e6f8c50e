# `conv` with its channels in groups. The tiled variants take each group as a layer of its own, and `direct` is for groups
# too narrow for that. GROUPS still counts groups of taps.

fields:
  dtype: {values: [f16, bf16, f32, tf32], about: As in conv}
  in_channels: {range: [2, 65536]}
  out_channels: {range: [2, 65536], default: in_channels}
  kernel: {range: [1, 4095], length: any, default: 3x3x3}
  unsorted: {range: [0, 1], default: 0}
  groups: {range: [2, 65536], default: in_channels, about: It divides both channel counts}
sizes: {typical: 100000, largest: 268435456}

operators:
  conv_grouped:
    about: A conv in which each group of the output channels reads its own group of the inputs. By default it is depthwise.
    arguments:
      map: {in: handle}
      outputs: {range: [0, 268435456]}
      inverse: {range: [0, 1], default: 0}
      one_group: {range: [0, 1], default: 0, about: 'Of taps, as in conv'}
      inputs: {extent: [0, 268435456]}
      input: {in: dtype, shape: [inputs, in_channels]}
      weight: {in: dtype, shape: [out_channels, [kernel, in_channels / groups]], dense: true}
      bias: {in: dtype, shape: [[out_channels]], optional: true, sample: {between: [-0.25, 0.25]}}
      scale: {in: dtype, shape: [[out_channels]], optional: true}
      residual: {in: dtype, shape: [outputs, out_channels], optional: true, same_as: output}
      activation: {values: [identity, relu, leaky_relu, sigmoid], default: identity}
      slope: {real: [-inf, inf], default: 0}
      output: {out: dtype, shape: [outputs, out_channels]}
      affine: {in: f32, shape: [out_channels, 2], optional: true, dense: true, when: '!scale && !bias'}
    size: outputs
    backward: conv_grouped_backward
    no_backward_if: scale || affine || residual || activation != identity

  conv_grouped_prepare:
    about: As conv_prepare.
    arguments:
      {map: conv_grouped, outputs: conv_grouped, inverse: conv_grouped, one_group: conv_grouped,
       lean: {range: [0, 1], default: 0}}
    size: outputs

manifest:
  - {dtype: f16, in_channels: 128, groups: [4, 128], size: 125000}

cases:
  common:
    {prepare: [submanifold_map, conv_grouped_prepare], run: [conv_grouped], sites: size, inputs: size, outputs: size,
     bias: true}
  special:
    {when: kernel % 2 == 0, prepare: [strided_map, conv_grouped_prepare], kind: transposed, capacity: size,
     uncapped_count: true}
  tune: {}
  test:
    depthwise: {dtype: f16, in_channels: 48, size: 300, scale: true, residual: true, activation: relu}
    wide: {dtype: f16, in_channels: 48, groups: 2, size: 200, bias: false, affine: true, residual: true}
  bench:
    c128: {dtype: f16, in_channels: 128, groups: 4, size: 125000}

variants:
  direct:
    template: spconv/conv_direct
    space: {GROUPS: [0], TILE_ROWS: [64, 128], LANES: [4, 8, 16]}
  wgmma:
    template: spconv/conv_wgmma
    space: {GROUPS: [1, 3], TILE_ROWS: [64, 128], TILE_COLS: [32, 64, 128], STAGES: [3], OVERLAP: [0], SPLIT: [1]}
    worth_trying: &suits_problem >-
      TILE_COLS < 2 * max(out_channels / groups, 16) && 2 * TILE_COLS >= min(out_channels / groups, 128) &&
      (GROUPS == 1 || size > 16384 && !unsorted)
  mma:
    template: spconv/conv_mma
    space: {GROUPS: [1, 3], TILE_ROWS: [64, 128], TILE_COLS: [16, 32, 64], WAVE_ROWS: [32], STAGES: [2]}
    worth_trying: *suits_problem
  portable:
    template: spconv/conv_portable
    space: {GROUPS: [1, 3], TILE_ROWS: [128], TILE_COLS: [16, 32, 64], THREAD_ROWS: [4], STAGES: [2]}
    worth_trying: *suits_problem

defaults:
  - {use: direct GROUPS=0 TILE_ROWS=64 LANES=8, when: 'min(in_channels, out_channels) < 8 * groups'}

  - {use: wgmma GROUPS=1 TILE_ROWS=128 TILE_COLS=128 STAGES=3 OVERLAP=0 SPLIT=1, when: out_channels > 64 * groups}
  - {use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=3 OVERLAP=0 SPLIT=1, when: &wide out_channels > 32 * groups}
  - {use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=1, when: &medium out_channels > 16 * groups}

  - {use: mma GROUPS=1 TILE_ROWS=128 TILE_COLS=64 WAVE_ROWS=32 STAGES=2, when: *wide}
  - {use: mma GROUPS=1 TILE_ROWS=64 TILE_COLS=32 WAVE_ROWS=32 STAGES=2, when: *medium}
  - {use: mma GROUPS=1 TILE_ROWS=64 TILE_COLS=16 WAVE_ROWS=32 STAGES=2}

  - {use: portable GROUPS=1 TILE_ROWS=128 TILE_COLS=64 THREAD_ROWS=4 STAGES=2, when: *wide}
  - {use: portable GROUPS=1 TILE_ROWS=128 TILE_COLS=32 THREAD_ROWS=4 STAGES=2, when: *medium}
  - {use: portable GROUPS=1 TILE_ROWS=128 TILE_COLS=16 THREAD_ROWS=4 STAGES=2}
