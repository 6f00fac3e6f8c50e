# Greedy non-maximum suppression of rotated boxes. `size` is the number of boxes in a sample.

sizes: {typical: 4096, largest: 268435455, least: 4096}

operators:
  box_nms:
    about: From the best score down, keeps each box unless a kept one overlaps it too much, as seen from above.
    arguments:
      threshold: {real: [0, 1], about: The largest IoU that two kept boxes may have}
      min_score: {real: [-3.4028235e38, 3.4028235e38], default: -3.4028235e38, about: 'A box with less, or with NaN, is dropped'}
      ignore_heading: {range: [0, 1], default: 0, about: Take every heading as 0}
      columns: {values: [5, 7], default: 7, about: As for box_overlap}
      batch: {range: [0, 16777215], default: 1}
      box_count: {extent: [0, 268435455]}
      limit: {range: [0, 268435455], about: The most that a sample keeps}
      boxes: {in: f32, shape: [batch, box_count, columns]}
      scores: {in: f32, shape: [batch, box_count], optional: true, about: 'The lowest index wins a tie. Without them, the boxes are in order'}
      groups:
        {in: i32, shape: [batch, box_count], optional: true, sample: {between: [0, 2]},
         about: Boxes of different groups leave each other alone}
      kept: {out: i32, shape: [batch, limit], about: 'Indices within the sample, best first, and then -1'}
      counts: {out: i32, shape: [batch], dense: true, about: The boxes that each sample kept}
    size: box_count
    on_host: true

manifest:
  - {}

cases:
  common: {box_count: size, limit: size, threshold: 0.7, scores: true}
  tune: {}
  test:
    proposals: {size: 1100}
    classes: {size: 150, batch: 3, columns: 5, groups: true, threshold: 0.2, min_score: 0.25}
    first_few: {size: 1100, scores: false, ignore_heading: 1, limit: 90}
  bench:
    second_stage: {size: 9000, batch: 4, threshold: 0.8, limit: 512}

variants:
  chunks:
    template: boxes/nms
    space: {CHUNK: [256, 512, 1024]}

defaults:
  - use: chunks CHUNK=1024
