# Bringing together the rows of each segment, for segment_reduce.

sizes: {typical: 1, largest: 268435456}

operators:
  segment_map:
    about: Rows with equal keys make a segment. Segments are numbered by ascending key, and keep their rows in order.
    arguments:
      key_dtype: {values: [i32, i64], default: i64}
      index_dtype: {values: [i32, i64], default: i64}
      rows: {extent: [0, 268435456]}
      keys: {in: key_dtype, shape: [rows], dense: true, sample: {between: [0, rows / 5]}}
      index: {out: index_dtype, shape: [rows], dense: true, about: Each row's segment}
      order: {out: index_dtype, shape: [rows], dense: true, about: 'The rows, segment after segment'}
      offsets:
        {out: index_dtype, shape: [rows + 1], dense: true,
         about: Where each segment begins in `order`. Those past the last are empty}
      distinct: {out: key_dtype, shape: [rows], dense: true, optional: true, count: count, about: Each segment's key}
      counts: {out: index_dtype, shape: [rows], dense: true, optional: true, count: count, about: The rows of each segment}
      ranks: {out: index_dtype, shape: [rows], dense: true, optional: true, about: The earlier rows of each row's segment}
      count: {out: i32, shape: [], optional: true, about: The number of segments}

  segment_order:
    about: The same for rows that know their segments. A segment may be empty.
    arguments:
      index_dtype: {values: [i32, i64], default: i64}
      segments: {range: [0, 1073741823]}
      rows: {extent: [0, 268435456]}
      index: {in: index_dtype, shape: [rows], dense: true, sample: {below: [segments]}, about: Each row's segment}
      order: {out: index_dtype, shape: [rows], dense: true, about: 'The rows, segment after segment'}
      offsets: {out: index_dtype, shape: [segments + 1], dense: true, about: Where each segment begins in `order`}

manifest:
  - {}

cases:
  common: {rows: size, distinct: true, counts: true, count: true}
  test:
    crowded: {size: 2500, ranks: true}
    signed: {size: 300, key_dtype: i32, index_dtype: i32, keys: {between: [-40, 40]}}
    by_index: {run: [segment_order], size: 300, segments: 400}
  bench:
    pillars: {size: 120000}
