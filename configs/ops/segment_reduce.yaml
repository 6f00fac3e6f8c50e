# Each channel's sum, mean, minimum or maximum over each segment of the rows. `size` is the number of rows.

fields:
  dtype: {values: [f16, bf16, f32], default: f32, parameter: Element}
  reduce: {values: [sum, mean, min, max], default: sum}
sizes: {typical: 131072, largest: 268435456}

operators:
  segment_reduce:
    about: An empty segment gives 0. NaN beats every number, and a segment's first row wins a tie.
    arguments:
      index_dtype: {values: [i32, i64], default: i64}
      rows: {extent: [0, 268435456]}
      channels: {extent: [1, 16777216]}
      features: {in: dtype, shape: [rows, channels]}
      segments: {extent: [0, 1073741823]}
      offsets:
        {in: index_dtype, shape: [segments + 1], dense: true, sample: {rising_to: rows},
         about: 'Where each segment begins in `order`, or else in the rows'}
      places: {extent: [0, 268435456]}
      order:
        {in: index_dtype, shape: [places], dense: true, optional: true,
         about: The rows to gather. A gradient needs each to be listed at most once}
      index:
        {in: index_dtype, shape: [rows], dense: true, optional: true,
         about: 'Each row''s segment, which the gradient otherwise has to find'}
      reduced: {out: dtype, shape: [segments, channels]}
      winners:
        {out: i32, shape: [segments, channels], when: reduce >= 2, optional: true, about: 'The row that gave each, or -1'}
    size: 'order ? places : rows'
    backward: segment_reduce_backward

  segment_reduce_backward:
    about: The row that gave a minimum or maximum takes all of its gradient. A row of no segment gets zero.
    arguments:
      index_dtype: segment_reduce
      rows: {range: [0, 268435456]}
      channels: segment_reduce
      segments: segment_reduce
      offsets: segment_reduce
      places: segment_reduce
      order: segment_reduce
      index: segment_reduce
      winners: {from: segment_reduce, optional: false}
      grad_reduced: segment_reduce
      grad_features: segment_reduce
    size: 'order ? places : rows'

manifest:
  - {dtype: [f16, bf16, f32], reduce: [sum, mean, min, max]}

cases:
  common: {rows: size, places: size, channels: 64, segments: size / 5 + 1, winners: true}
  tune: {prepare: [segment_order], channels: 32}
  test:
    by_index: {prepare: [segment_order], reduce: max, size: 400, segments: 14, channels: 12}
    mostly_empty: {reduce: min, size: 100, segments: 300, channels: 3, places: 0}
    long: {dtype: f16, reduce: mean, size: 4500, segments: 2, channels: 8, places: 0, index_dtype: i32}
  bench:
    pillars: {prepare: [segment_order], reduce: max, size: 120000}
    one_segment: {reduce: max, size: 120000, segments: 1, places: 0}

variants:
  pieces:
    template: segments/reduce
    space: {THREADS: [128, 256], LOADS: [2, 4, 8]}

defaults:
  - use: pieces THREADS=128 LOADS=4
