# The overlap of rotated boxes. `size` is the number of pairs.

sizes: {typical: 1048576, least: 1048576}

operators:
  box_overlap:
    about: Of each box of `a` with each of `b`. Boxes that are apart or empty give exactly 0.
    arguments:
      measure: {values: [iou, iof, intersection], default: iou, about: '`iof` is the share of `a` that `b` covers'}
      dims: {range: [2, 3], default: 2, about: 'Areas as seen from above, or volumes'}
      columns: {values: [5, 7], default: 7, about: 'x, y, z, length, width, height and heading, or those without z and height'}
      batch: {range: [0, 1073741823], default: 1}
      a_count: {extent: [0, 1073741823]}
      b_count: {extent: [0, 268435455]}
      a: {in: f32, shape: [batch, a_count, columns]}
      b: {in: f32, shape: [batch, b_count, columns]}
      overlap: {out: f32, shape: [batch, a_count, b_count]}
    size: min(min(batch * a_count, 2147483647) * b_count, 2147483647)
    on_host: true

  box_overlap_aligned:
    about: Of each box of `a` with the same row of `b`.
    arguments:
      measure: box_overlap
      dims: box_overlap
      columns: box_overlap
      pairs: {extent: [0, 1073741823]}
      a: {in: f32, shape: [pairs, columns]}
      b: {in: f32, shape: [pairs, columns]}
      overlap: {out: f32, shape: [pairs]}
    size: pairs
    on_host: true

manifest:
  - {}

cases:
  tune: {a_count: 'ceil_div(min(size, 16777216), 1024)', b_count: 'min(size, 1024)'}
  test:
    from_above: {size: 150, batch: 2, a_count: 70, b_count: size}
    volumes: {size: 70, dims: 3, measure: iof, a_count: size, b_count: 3}
    aligned: {size: 200, run: [box_overlap_aligned], columns: 5, measure: intersection, pairs: size}
  bench:
    proposals: {size: 65536, dims: 3, batch: 4, b_count: 32, a_count: 'ceil_div(size, 128)'}

variants:
  tiles:
    template: boxes/overlap
    space: {THREADS: [64, 128, 256], ROWS: [8, 32]}

defaults:
  - {use: tiles THREADS=64 ROWS=8, when: size <= 1048576}
  - {use: tiles THREADS=128 ROWS=32}
