# The links from input sites to output sites, on which convolution and pooling run. docs/spconv.md has the geometry.

fields:
  kind: {values: [submanifold, regular, transposed], default: submanifold}
  kernel: {range: [1, 4095], length: any, default: 3x3x3, about: Up to 4095 taps in all}
  stride: {range: [1, 4095], length: any, default: 1, about: One for all axes or one for each}
  dilation: {range: [1, 4095], length: any, default: 1, about: Likewise}
  inverse: {range: [0, 1], default: 0, about: Leave room for inverse convolutions}
  backward: {range: [0, 1], default: 0, about: Leave room for those and for gradients}
sizes: {typical: 100000, largest: 268435456}

operators:
  submanifold_map:
    about: The outputs are the input sites, row for row.
    arguments:
      batch: {range: [1, 2147483647], about: The number of samples}
      shape: {range: [1, 2147483647], length: len(kernel)}
      spacing: {range: [1, 2147483647], length: len(kernel), default: '', about: A dilation that is not compiled in}
      sites: {extent: [0, 268435456]}
      coords: {in: i32, shape: [sites, 1 + len(kernel)], counted: true, about: The sample and then each axis}
      buffer: {out: buffer, about: Keep it for as long as the map is used}
      map: {out: handle}
      lean: {range: [0, 1], default: 0, about: 'Keep the buffer small, by building and preparing in a workspace. Not with `backward`'}
      serial: {range: [0, 1], default: 0, about: 'Its layers will run one after another, even if not on this stream'}

  strided_map:
    about: A regular or transposed map, whose outputs are in the order of the first input to reach each.
    arguments:
      batch: submanifold_map
      shape: submanifold_map
      padding: {range: [0, 2147483647], length: len(kernel), default: ''}
      output_padding: {range: [0, 2147483647], length: len(kernel), default: '', about: Of a transposed map}
      sites: submanifold_map
      coords: submanifold_map
      # Scans reach a small part of the worst case, and a map keeps its memory until the backward pass.
      capacity: {range: [0, 268435456], guess: 2 * sites, least: 131072, about: The most outputs that are kept}
      out_coords: {out: i32, shape: [capacity, 1 + len(kernel)], count: out_rows}
      out_rows: {out: i32, shape: [], about: The rows in use}
      buffer: {out: buffer, about: Keep it for as long as the map is used}
      map: {out: handle}
      lean: submanifold_map
      serial: submanifold_map
      uncapped_count: {out: i32, shape: [], optional: true, about: 'The rows without `capacity`. If it is given, more is no fault'}

  row_map:
    about: Links each row to itself alone, which makes a convolution of one tap a linear layer.
    arguments:
      rows: {range: [0, 268435456]}
      count: {in: i32, shape: [], optional: true, about: The rows in use}
      serial: submanifold_map
      buffer: {out: buffer, about: Keep it for as long as the map is used}
      map: {out: handle}

manifest:
  - {kind: [regular, transposed], kernel: [3x3x3, 2x2x2], stride: 2, backward: [0, 1]}

cases:
  common: {sites: size, run: [strided_map], capacity: 27 * size}
  test:
    halving: {kind: regular, stride: 2, padding: 1x1x1, size: 500, lean: '!backward', uncapped_count: true}
    doubling: {kind: transposed, kernel: 2x2x2, stride: 2, size: 200}
  bench:
    halving: {kind: regular, stride: 2, padding: 1x1x1, size: 125000, capacity: 2 * size}
