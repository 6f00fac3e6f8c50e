# Which boxes hold each point.

sizes: {typical: 1, largest: 1073741823}
template: boxes/points_in_boxes

operators:
  points_in_boxes:
    about: A box holds the points on its top and bottom, but not those on its sides.
    arguments:
      margin: {real: [0, 3.4028235e38], default: 0, about: Moves each of the four sides outwards}
      z_is_bottom: {range: [0, 1], default: 0, about: 'A box''s z is that of its bottom, and not of its centre'}
      batch: {range: [0, 1073741823], default: 1, about: The samples share the rows equally unless there are `offsets`}
      box_count: {extent: [0, 268435455]}
      rows: {extent: [0, 1073741823]}
      boxes: {in: f32, shape: [batch, box_count, 7], about: 'x, y, z, length, width, height and heading'}
      points: {in: f32, shape: [rows, 3], about: Sample after sample}
      offsets: {in: i32, shape: [batch + 1], optional: true, dense: true, about: Where each sample begins}
      first: {out: i32, shape: [rows], optional: true, dense: true, about: 'The first of its sample''s boxes that holds it, or -1'}
      mask: {out: u8, shape: [box_count, rows], optional: true, about: Whether each of them does}
    on_host: true

manifest:
  - {}

cases:
  common: {rows: size, first: true}
  test:
    dense: {size: 600, rows: size / 2 * 2, batch: 2, box_count: 70, margin: 0.01, mask: true}
    stacked: {size: 301, batch: 5, box_count: 3, z_is_bottom: 1, offsets: {rising_to: rows}}
  bench:
    key_points: {size: 8192, batch: 4, box_count: 40}
