# Forward convolution, which also serves the input gradient. `size` is the number of outputs.
# GROUPS splits the taps, with a row order and a launch for each part: fewer wasted products, more traffic. With none,
# rows are taken as they lie. An unsorted problem has none, whatever its variant says.

fields:
  dtype: {values: [f16, bf16, f32, tf32], about: 'With tf32 the tensors are f32, and products may keep 10 bits of each fraction'}
  in_channels: {range: [1, 65536]}
  out_channels: {range: [1, 65536], default: in_channels}
  kernel: {range: [1, 4095], length: any, default: 3x3x3, about: Up to 4095 taps in all}
  unsorted: {range: [0, 1], default: 0, about: 'Spare the map its sort, which pays if few layers share it'}
sizes: {typical: 100000, largest: 268435456}

operators:
  conv:
    about: output = activation(scale * sum + bias + residual), summing weight times input over the map's links.
    arguments:
      map: {in: handle}
      outputs: {range: [0, 268435456], about: As many as the map has}
      inverse: {range: [0, 1], default: 0, about: Go from the map's outputs to its inputs}
      one_group: {range: [0, 1], default: 0, about: 'Need no workspace, which slows wide f16 and bf16 layers'}
      inputs: {extent: [0, 268435456]}
      input: {in: dtype, shape: [inputs, in_channels]}
      weight: {in: dtype, shape: [out_channels, [kernel, in_channels]], dense: true}
      bias: {in: dtype, shape: [[out_channels]], optional: true, sample: {between: [-0.25, 0.25]}}
      scale: {in: dtype, shape: [[out_channels]], optional: true}
      residual: {in: dtype, shape: [outputs, out_channels], optional: true, same_as: output}
      activation: {values: [identity, relu, leaky_relu, sigmoid], default: identity}
      slope: {real: [-inf, inf], default: 0, about: Of a leaky ReLU below zero}
      output: {out: dtype, shape: [outputs, out_channels]}
      affine:
        {in: f32, shape: [out_channels, 2], optional: true, dense: true, when: '!scale && !bias',
         about: 'Each channel''s scale and bias, unrounded'}
    size: outputs
    backward: conv_backward
    no_backward_if: scale || affine || residual || activation != identity

  conv_prepare:
    about: Adds to the map what the layer wants of it, as its first call would.
    arguments:
      map: conv
      outputs: conv
      inverse: conv
      one_group: conv
      lean: {range: [0, 1], default: 0, about: As the map was built}
    size: outputs

manifest:
  - {dtype: [f16, bf16, f32], in_channels: [16, 32, 64, 128, 256], size: 125000}
  - {dtype: [f16, bf16, f32], in_channels: 4, out_channels: 16, size: 125000}
  - {dtype: tf32, in_channels: [32, 64, 128], size: 125000}
  - {dtype: f16, in_channels: 64, unsorted: 1, size: 20000}

cases:
  common: {prepare: [submanifold_map, conv_prepare], run: [conv], sites: size, inputs: size, outputs: size, bias: true}
  # A submanifold map has no even kernel. These outputs have about as many links as those of a layer that halves a scan.
  special:
    {when: kernel % 2 == 0, prepare: [strided_map, conv_prepare], kind: transposed, capacity: size, uncapped_count: true}
  tune: {}
  test:
    f16: {dtype: f16, in_channels: 64, size: 1000}
    bf16: {dtype: bf16, in_channels: 64, size: 1000}
    tf32: {dtype: tf32, in_channels: 64, size: 1000}
    f32: {dtype: f32, in_channels: 64, size: 1000}
    narrow: {dtype: f16, in_channels: 16, size: 1000, scale: true, residual: true, activation: leaky_relu, slope: 0.1}
    affine: {dtype: f16, in_channels: 16, size: 300, bias: false, affine: true, residual: true, activation: relu}
    linear: {dtype: f16, in_channels: 16, kernel: 1, unsorted: 1, size: 100, prepare: [row_map], rows: size}
    odd_width: {dtype: f16, in_channels: 19, size: 1000}
    strided:
      {dtype: bf16, in_channels: 16, size: 1000, prepare: [strided_map], kind: regular, stride: 2, padding: 1x1x1,
       capacity: 4 * size, outputs: capacity}
    transposed:
      {dtype: tf32, in_channels: 16, size: 100, prepare: [strided_map], kind: transposed, stride: 2,
       capacity: 27 * size, outputs: capacity}
  bench:
    c64: {dtype: f16, in_channels: 64, size: 125000}

variants:
  resident:
    template: spconv/conv_resident
    space:
      GROUPS: [0, 1]
      TILE_ROWS: [16, 32]
      WAVES: [12, 16, 20, 32]
      BATCH: [3, 4, 8]
    # Few rows do not repay loading the whole weight, unless it is tiny.
    worth_trying: >-
      in_channels * sizeof(dtype) <= (size > 16384 ? 64 : 16) && (GROUPS == 1 || !unsorted)
  persistent:
    template: spconv/conv_persistent
    space:
      GROUPS: [1, 2, 3]
      TILE_ROWS: [64, 128]
      TILE_COLS: [64, 128, 256]
      STAGES: [4, 6, 8]
      TEAMS: [1, 2]
    # Blocks gain by staying only where there are more tiles than multiprocessors.
    worth_trying: >-
      round_up(out_channels, TILE_COLS) - out_channels < 64 && 4 * TILE_COLS > min(out_channels, 256) &&
      size * out_channels > 132 * TILE_ROWS * TILE_COLS &&
      (GROUPS == 1 || size > 16384 && !unsorted)
  wgmma:
    template: spconv/conv_wgmma
    space:
      GROUPS: [0, 1, 2, 3]
      TILE_ROWS: [64, 128, 192, 256]
      TILE_COLS: [32, 64, 96, 128, 192, 256]
      STAGES: [2, 3, 4, 5]
      OVERLAP: [0, 1]
      SPLIT: [1, 2, 4]
    # Tiles that waste under 32 columns. Small outputs suit small tiles, splitting and the lack of an order; large ones,
    # wide tiles and groups.
    worth_trying: >-
      round_up(out_channels, TILE_COLS) - out_channels < 32 &&
      (4 * TILE_COLS > min(out_channels, 256) || out_channels % 64 != 0 || size * out_channels <= 524288) &&
      (TILE_ROWS == 64 || size * out_channels * SPLIT >= 64 * TILE_ROWS * TILE_COLS) &&
      (SPLIT == 1 || size * out_channels * SPLIT <= 512 * TILE_ROWS * TILE_COLS && TILE_ROWS <= 128 && GROUPS <= 1) &&
      (GROUPS == 1 || !unsorted && (GROUPS == 0 ? size <= 16384 : size * out_channels > 1048576))
  mma:
    template: spconv/conv_mma
    space:
      GROUPS: [1, 2, 3]
      TILE_ROWS: [64, 128]
      TILE_COLS: [16, 32, 64, 128]
      WAVE_ROWS: [16, 32, 64]
      STAGES: [2, 3, 4]
    worth_trying: &suits_problem >-
      TILE_COLS < 2 * max(out_channels, 16) && 2 * TILE_COLS >= min(out_channels, 128) &&
      (GROUPS == 1 || size > 16384 && !unsorted)
  split:
    template: spconv/conv_split
    space:
      GROUPS: [1, 2, 3]
      TILE_ROWS: [64, 128, 256]
      TILE_COLS: [32, 64, 96, 128]
      STAGES: [2, 3, 4]
    # Its tiles take so long that groups pay at any size.
    worth_trying: >-
      TILE_COLS < 2 * max(out_channels, 32) &&
      (2 * TILE_COLS >= min(out_channels, 128) || size * out_channels <= 524288) && (GROUPS == 1 || !unsorted)
  portable:
    template: spconv/conv_portable
    space:
      GROUPS: [1, 2, 3]
      TILE_ROWS: [64, 128]
      TILE_COLS: [16, 32, 64, 128]
      THREAD_ROWS: [2, 4, 8]
      STAGES: [2, 3]
    worth_trying: *suits_problem

# The first that applies to the problem, the target and the compiler. size * out_channels says how many tiles there are
# to fill the device with, and kernel * in_channels * sizeof(dtype) how long each takes. A model's first step compiles
# its layers' variants for every size, so a rule must gain enough to repay one more kernel.
defaults:
  # With very few terms, plain arithmetic has almost no error, and is as quick.
  - use: split GROUPS=3 TILE_ROWS=64 TILE_COLS=32 STAGES=3
    when: >-
      same_type(dtype, f32) && out_channels > 32 && out_channels <= 128 && in_channels >= 32 && kernel > 9 &&
      size * out_channels <= 524288
  - use: split GROUPS=3 TILE_ROWS=64 TILE_COLS=96 STAGES=2
    when: same_type(dtype, f32) && out_channels % 96 == 0 && out_channels % 64 != 0 && in_channels >= 32 && kernel >= 3
  - use: split GROUPS=1 TILE_ROWS=64 TILE_COLS=96 STAGES=2
    when: same_type(dtype, f32) && out_channels % 96 == 0 && out_channels % 64 != 0 && in_channels >= 32
  - use: split GROUPS=3 TILE_ROWS=128 TILE_COLS=64 STAGES=3
    when: same_type(dtype, f32) && out_channels > 32 && in_channels >= 32 && kernel > 9
  - use: split GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=3
    when: same_type(dtype, f32) && out_channels > 32 && in_channels >= 32
  - use: split GROUPS=3 TILE_ROWS=64 TILE_COLS=32 STAGES=3
    when: same_type(dtype, f32) && out_channels > 16 && in_channels >= 32 && kernel > 9
  - use: split GROUPS=1 TILE_ROWS=64 TILE_COLS=32 STAGES=3
    when: same_type(dtype, f32) && out_channels >= 16 && in_channels >= 16 && kernel > 9

  # A few long tiles each have their taps split among four blocks.
  - use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=4
    when: >-
      out_channels <= 128 && kernel >= 4 && kernel * in_channels * sizeof(dtype) >= 3072 && size * out_channels <= 131072
  - use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=3 OVERLAP=0 SPLIT=4
    when: >-
      out_channels > 128 && kernel >= 4 && kernel * in_channels * sizeof(dtype) >= 6144 && size * out_channels <= 262144

  # Up to 32 output channels.
  - use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=1
    when: out_channels <= 32 && in_channels * sizeof(dtype) >= 32 && size <= 16384
  - use: resident GROUPS=1 TILE_ROWS=32 WAVES=12 BATCH=4
    when: >-
      out_channels <= 32 && in_channels * sizeof(dtype) <= 64 &&
      (size > 32768 && in_channels * sizeof(dtype) <= 32 || kernel * in_channels * out_channels * sizeof(dtype) <= 32768)
  - use: resident GROUPS=1 TILE_ROWS=16 WAVES=16 BATCH=4
    when: out_channels <= 32 && in_channels * sizeof(dtype) <= 64
  - use: wgmma GROUPS=1 TILE_ROWS=128 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=1
    when: out_channels <= 32 && unsorted && size > 16384
  - {use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=1, when: out_channels <= 32}

  # Up to 64.
  - use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=4 OVERLAP=0 SPLIT=2
    when: out_channels <= 64 && kernel > 1 && kernel * in_channels * sizeof(dtype) >= 4096 && size <= 16384
  - use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=3 OVERLAP=0 SPLIT=1
    when: out_channels <= 64 && size <= 16384
  - use: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=64 STAGES=8 TEAMS=2
    when: out_channels <= 64 && kernel * in_channels * sizeof(dtype) >= 1536
  - use: wgmma GROUPS=1 TILE_ROWS=128 TILE_COLS=64 STAGES=2 OVERLAP=0 SPLIT=1
    when: out_channels <= 64 && kernel * in_channels * sizeof(dtype) < 1536
  - {use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=3 OVERLAP=0 SPLIT=1, when: out_channels <= 64}

  # Up to 96.
  - use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=96 STAGES=3 OVERLAP=0 SPLIT=2
    when: out_channels <= 96 && kernel > 1 && kernel * in_channels * sizeof(dtype) >= 4096 && size <= 8192
  - use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=96 STAGES=3 OVERLAP=0 SPLIT=1
    when: out_channels <= 96 && (size <= 16384 || size <= 32768 && kernel * in_channels * sizeof(dtype) < 4096)
  - use: wgmma GROUPS=1 TILE_ROWS=128 TILE_COLS=96 STAGES=2 OVERLAP=0 SPLIT=1
    when: out_channels <= 96 && kernel * in_channels * sizeof(dtype) < 4096
  - use: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=128 STAGES=6 TEAMS=2 # which spills in tf32
    when: out_channels <= 96 && sizeof(dtype) == 2

  # Wider.
  - use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=4 OVERLAP=0 SPLIT=2
    when: kernel > 1 && kernel * in_channels * sizeof(dtype) >= 4096 && size * out_channels <= 262144
  - use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=128 STAGES=4 OVERLAP=0 SPLIT=2
    when: kernel > 1 && kernel * in_channels * sizeof(dtype) >= 6144 && size * out_channels <= 1048576
  - {use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=4 OVERLAP=0 SPLIT=1, when: size * out_channels <= 524288}
  - use: wgmma GROUPS=3 TILE_ROWS=128 TILE_COLS=128 STAGES=3 OVERLAP=0 SPLIT=1
    when: kernel * in_channels * sizeof(dtype) >= 12288 && size * out_channels <= 2097152
  - use: persistent GROUPS=1 TILE_ROWS=64 TILE_COLS=128 STAGES=8 TEAMS=2
    when: kernel * in_channels * sizeof(dtype) >= 6144 && size * out_channels <= 2097152
  - use: persistent GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 TEAMS=1
    when: >-
      round_up(out_channels, 256) - out_channels < 64 && kernel * in_channels * sizeof(dtype) >= 12288 &&
      size > 16384 && sizeof(dtype) == 2 && !unsorted
  - use: wgmma GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 OVERLAP=1 SPLIT=1
    when: round_up(out_channels, 256) - out_channels < 64 && kernel * in_channels * sizeof(dtype) >= 12288
  - use: persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=128 STAGES=6 TEAMS=2
    when: >-
      sizeof(dtype) == 2 &&
      (kernel * in_channels >= 3072 || size * out_channels > (kernel * in_channels >= 512 ? 4194304 : 8388608))
  - use: wgmma GROUPS=1 TILE_ROWS=128 TILE_COLS=128 STAGES=3 OVERLAP=0 SPLIT=1
    when: size * out_channels > 4194304 && kernel * in_channels * sizeof(dtype) >= 1024
  - {use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=128 STAGES=3 OVERLAP=0 SPLIT=1}

  - use: mma GROUPS=3 TILE_ROWS=64 TILE_COLS=128 WAVE_ROWS=32 STAGES=2
    when: out_channels > 128 && in_channels > 128 && size > 16384
  - {use: mma GROUPS=1 TILE_ROWS=64 TILE_COLS=128 WAVE_ROWS=32 STAGES=2, when: out_channels > 64}
  - {use: mma GROUPS=1 TILE_ROWS=128 TILE_COLS=64 WAVE_ROWS=32 STAGES=2, when: out_channels > 32}
  - {use: mma GROUPS=1 TILE_ROWS=64 TILE_COLS=32 WAVE_ROWS=32 STAGES=2}

  - use: portable GROUPS=3 TILE_ROWS=64 TILE_COLS=64 THREAD_ROWS=4 STAGES=2
    when: out_channels > 32 && size > 32768
  - {use: portable GROUPS=1 TILE_ROWS=128 TILE_COLS=64 THREAD_ROWS=8 STAGES=2, when: out_channels > 32}
  - {use: portable GROUPS=1 TILE_ROWS=128 TILE_COLS=16 THREAD_ROWS=4 STAGES=2, when: out_channels <= 16}
  - {use: portable GROUPS=3 TILE_ROWS=128 TILE_COLS=32 THREAD_ROWS=4 STAGES=2, when: size > 32768}
  - {use: portable GROUPS=1 TILE_ROWS=128 TILE_COLS=32 THREAD_ROWS=4 STAGES=2}

# What automatic tuning tries beside the default. `warm` compiles these too, so keep it short.
shortlist:
  - use: persistent GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 TEAMS=1
    when: out_channels > 192 && size > 16384 && sizeof(dtype) == 2 && !unsorted
  - {use: wgmma GROUPS=3 TILE_ROWS=128 TILE_COLS=256 STAGES=4 OVERLAP=1 SPLIT=1, when: out_channels > 192}
  - use: wgmma GROUPS=2 TILE_ROWS=128 TILE_COLS=128 STAGES=3 OVERLAP=0 SPLIT=1
    when: out_channels > 64 && size > 16384
  - {use: wgmma GROUPS=1 TILE_ROWS=128 TILE_COLS=128 STAGES=3 OVERLAP=0 SPLIT=1, when: out_channels > 64}
  - {use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=128 STAGES=4 OVERLAP=0 SPLIT=1, when: out_channels > 64}
  - {use: wgmma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 STAGES=4 OVERLAP=0 SPLIT=1, when: out_channels > 32}
  - {use: wgmma GROUPS=1 TILE_ROWS=128 TILE_COLS=32 STAGES=3 OVERLAP=0 SPLIT=1, when: out_channels <= 32}
  - use: mma GROUPS=2 TILE_ROWS=128 TILE_COLS=128 WAVE_ROWS=32 STAGES=3
    when: out_channels > 64 && size > 16384
  - {use: mma GROUPS=1 TILE_ROWS=64 TILE_COLS=64 WAVE_ROWS=32 STAGES=3, when: out_channels > 32}
  - {use: mma GROUPS=1 TILE_ROWS=64 TILE_COLS=16 WAVE_ROWS=16 STAGES=2, when: out_channels <= 16}
  - use: portable GROUPS=3 TILE_ROWS=128 TILE_COLS=64 THREAD_ROWS=8 STAGES=2
    when: same_type(dtype, f32) && out_channels > 32
  - use: portable GROUPS=1 TILE_ROWS=128 TILE_COLS=16 THREAD_ROWS=2 STAGES=2
    when: same_type(dtype, f32) && out_channels <= 16
