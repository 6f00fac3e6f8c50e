# Places along space-filling curves, by which Pointcept puts points in series.

sizes: {typical: 1, largest: 268435455}
template: segments/codes

operators:
  curve_codes:
    about: A code is a cell's place along a curve through a cube of 2^depth cells a side, with its sample above that.
    arguments:
      curves: {range: [0, 3], length: any, default: 0, about: '0 is Z-order and 1 Hilbert''s; 2 and 3 swap x and y first'}
      depth: {range: [1, 21], default: 16, about: The low bits of each coordinate that count}
      coord_dtype: {values: [i32, i64], default: i32}
      batch_dtype: {values: [i32, i64], default: i64}
      rows: {extent: [0, 268435455]}
      coords: {in: coord_dtype, shape: [rows, 3], sample: {between: [-100, 100000]}}
      batch: {in: batch_dtype, shape: [rows], dense: true, optional: true, sample: {between: [0, 7]}, about: Each row's sample}
      codes: {out: i64, shape: [len(curves), rows]}

manifest:
  - {}

cases:
  common: {rows: size, curves: '0,1,2,3'}
  test:
    batched: {size: 300, depth: 11, batch: true}
    deep: {size: 70, curves: 1, coord_dtype: i64}
  bench:
    four_orders: {size: 400000, depth: 11, batch: true}
