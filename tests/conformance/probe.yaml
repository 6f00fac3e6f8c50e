# Operators for the parts of the format that no built-in one uses. `flaw` plants a mistake in probe_double.

fields:
  flaw: {range: [0, 5], default: 0, parameter: FLAW}
sizes: {typical: 1000}
template: probe/probe

operators:
  probe_double:
    about: Twice a tensor of any rank.
    arguments:
      axes: {extent: [0, 65536], length: any}
      channels: {extent: [1, 64]}
      input: {in: f32, shape: [axes, channels]}
      output: {out: f32, shape: [axes, channels]}
    size: axes
    on_host: true

  probe_step:
    about: Adds `rate` times each change to its weight, and counts the step.
    arguments:
      rate: {real: [0, 10], default: 0.5}
      weights: {inout: f32, list: true}
      changes: {in: f32, list: true}
      steps: {inout: i32, shape: [], sample: {between: [5, 9]}}

  probe_select:
    about: The rows of the positive values.
    arguments:
      rows: {extent: [0, 65536]}
      values: {in: f32, shape: [rows]}
      capacity: {range: [0, 1000], guess: rows / 8}
      kept: {out: i32, shape: [capacity], count: count}
      count: {out: i32, shape: []}

  probe_gather:
    about: The values at the rows that are in use.
    arguments:
      rows: probe_select
      values: probe_select
      capacity: {extent: [0, 1000]}
      kept: {from: probe_select, counted: true}
      gathered: {out: f32, shape: [capacity], compare: exact}

cases:
  test:
    rank_two: {axes: 70, channels: 5}
    rank_five: {axes: 2x3x4x5, channels: 3}
    step: {run: [probe_step], lengths: 300x0x7}
    select: {run: [probe_select, probe_gather], rows: 300, capacity: 300}
  # Each of these has a mistake.
  bench:
    no_capacity: {run: [probe_select], rows: 9}
    no_extent: {axes: 4}
    no_lengths: {run: [probe_step]}
    misspelt: {axes: 4, channels: 1, chanels: 2}
    out_of_range: {axes: 4, channels: 65}
