# Moving and converting elements, and keeping track of rows that are counted on the device.

fields:
  dtype: {values: [f16, bf16, f32, i32, i64], default: i32, parameter: Element}
  out_dtype: {values: [f16, bf16, f32, i32, i64], default: dtype, parameter: Result, about: Of `take` alone}
sizes: {typical: 1, largest: 268435456}
template: rows/rearrange

operators:
  take:
    about: Picks rows and columns, and converts them. Integers are cut towards zero and saturate.
    arguments:
      rows: {extent: [0, 2147483647]}
      channels: {extent: [1, 16777216]}
      input: {in: dtype, shape: [rows, channels], counted: true, sample: {between: [-100, 100]}}
      picked_rows: {extent: [0, 2147483647]}
      row_indices:
        {in: i32, shape: [picked_rows, 1], optional: true, counted: true, sample: {between: [-1, rows]},
         about: One that is no row gives zeros}
      picked_columns: {extent: [0, 16777216]}
      column_indices:
        {in: i32, shape: [picked_columns], optional: true, sample: {between: [-1, channels / group]}, about: Likewise}
      group: {range: [1, 16777216], default: 1, about: 'Reduce each run of so many columns, which then count as one'}
      output:
        out: out_dtype
        shape: ['row_indices ? picked_rows : rows', 'column_indices ? picked_columns : channels / group']
      reduce: {values: [sum, max, argmax], default: sum, about: "`argmax` is the place in the run of its first maximum"}

  permute:
    about: Reorders the axes of each row, as NumPy's transpose does.
    arguments:
      shape: {range: [1, 2147483647], length: any, about: Of a row}
      axes: {range: [0, 3], length: len(shape)}
      rows: {extent: [0, 2147483647]}
      input: {in: dtype, shape: [rows, 1 * shape], sample: {between: [-100, 100]}}
      output: {out: dtype, shape: [rows, 1 * shape], compare: exact}

  row_samples:
    about: The sample that each row belongs to, or the number of samples past the last.
    arguments:
      rows: {range: [0, 268435456]}
      batch: {extent: [0, 2147483647]}
      ends: {in: dtype, shape: [batch], sample: {rising_to: rows}, about: The row after each sample's last}
      samples: {out: i32, shape: [rows]}

  fit_rows:
    about: Copies rows to a tensor of a fixed capacity, and counts them, so that a graph can take any number.
    arguments:
      rows: {extent: [0, 2147483647]}
      channels: {extent: [1, 16777216]}
      input: {in: dtype, shape: [rows, channels], counted: true, sample: {between: [-100, 100]}}
      capacity: {range: [0, 2147483647]}
      output: {out: dtype, shape: [capacity, channels], count: count, compare: exact}
      count: {out: i32, shape: [], about: The rows in use}
      uncapped_count: {out: i32, shape: [], about: The rows that were given}

  tally_rows:
    about: Keeps a record of row counts over many frames. It may be in mapped host memory.
    arguments:
      entries: {extent: [0, 65536]}
      counts: {in: i32, shape: [entries, 2], sample: {between: [0, 9]}, about: The rows in use and those uncapped}
      record:
        {inout: i32, shape: [entries, 3], sample: {between: [0, 9]},
         about: 'The last rows in use, the most that were wanted, and the most of those that did not fit'}

manifest:
  - {dtype: [f16, bf16, f32, i32, i64]}

cases:
  common: {size: 70, rows: size, channels: 16, picked_rows: 0, picked_columns: 0}
  test:
    copy: {dtype: f16}
    picked: {dtype: f16, row_indices: true, picked_rows: 90, column_indices: true, picked_columns: 11, group: 2}
    largest: {dtype: f16, group: 8, reduce: max}
    labels: {dtype: bf16, out_dtype: i64, group: 16, reduce: argmax}
    to_integers: {dtype: f32, out_dtype: i32, channels: 3}
    to_floats: {dtype: i64, out_dtype: f32, channels: 3}
    permuted: {dtype: f16, run: [permute], size: 2, shape: 5x3x4, axes: 2x0x1}
    samples: {run: [row_samples], batch: 4}
    padded: {dtype: f16, run: [fit_rows], capacity: 100}
    cut: {run: [fit_rows], channels: 3, capacity: 50}
    tally: {run: [tally_rows], entries: 40}
  bench:
    copy: {dtype: f16, channels: 64, size: 125000}
