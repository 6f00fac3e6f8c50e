# Searches among the points of each cloud, over an index. `size` is the number of points in all.

sizes: {typical: 65536, largest: 268435456}

operators:
  point_index:
    about: Sorts each cloud's points into a tree of boxes, for any number of searches. It keeps a copy of them.
    arguments:
      clouds: {range: [1, 16777216], default: 1, about: They share the rows equally unless told otherwise}
      rows: {extent: [0, 268435456]}
      points: {in: f32, shape: [rows, 3], about: Cloud after cloud. One that is not finite is nobody's neighbour}
      offsets: {in: i32, shape: [clouds + 1], optional: true, dense: true, about: 'Where each cloud begins, from 0 to `rows`'}
      index: {out: buffer}
    size: rows

  knn:
    about: The nearest points of each query's cloud, nearest first. The lowest row wins a tie.
    arguments:
      - &search
        clouds: {range: [1, 16777216], default: 1, about: As the index has}
        rows: {range: [0, 268435456], about: Likewise}
        index: point_index
        query_rows: {extent: [0, 268435456]}
        queries:
          {in: f32, shape: [query_rows, 3], optional: true,
           about: 'Cloud after cloud, or else the points are their own. One that is not finite has no neighbours'}
        query_offsets:
          {in: i32, shape: [clouds + 1], when: queries, optional: true, dense: true, about: Where each cloud's queries begin}
        global_indices: {range: [0, 1], default: 0, about: 'Indices are rows of `points`, and not counted within each cloud'}
      - k: {range: [1, 65536]}
        indices: {out: i32, shape: ['queries ? query_rows : rows', k], about: -1 where there are too few}
        squared_distances: {out: f32, shape: ['queries ? query_rows : rows', k], optional: true, about: Infinite there}
    size: rows

  ball_query:
    about: The lowest rows of each query's cloud that lie within a radius, in ascending order.
    arguments:
      - *search
      - samples: {range: [1, 65536]}
        radius: {real: [0, 3.4028235e38]}
        region: {values: [open_ball, closed_ball, closed_cube], default: open_ball, about: A cube is two radii wide}
        inner_radius: {real: [0, 3.4028235e38], default: 0, about: 'Leaves out nearer points, but for those at the query itself'}
        padding: {values: [first, minus_one], default: first, about: What fills spare places. An empty region has only -1}
        indices: {out: i32, shape: ['queries ? query_rows : rows', samples]}
        counts:
          {out: i32, shape: ['queries ? query_rows : rows'], optional: true, dense: true, about: The places that are not padding}
    size: rows

manifest:
  - {}

cases:
  common: {prepare: [point_index], run: [knn], clouds: 1, rows: clouds * size, query_rows: 0, k: 16, squared_distances: true}
  tune: {}
  test:
    nearest: {size: 1100, queries: true, query_rows: 20}
    own: {size: 150, clouds: 3, k: 7, offsets: {rising_to: rows}}
    own_few: {size: 100, clouds: 2, k: 3, global_indices: 1}
    stacked:
      {size: 50, clouds: 3, queries: true, query_rows: 12, k: 70, global_indices: 1,
       offsets: {rising_to: rows}, query_offsets: {rising_to: query_rows}}
    balls:
      {run: [ball_query], size: 200, clouds: 2, queries: true, query_rows: 20, samples: 12, radius: 0.5, inner_radius: 0.1,
       counts: true}
    cubes: {run: [ball_query], size: 70, samples: 66, radius: 1.7, region: closed_cube, padding: minus_one}

variants:
  waves:
    template: points/search
    space: {THREADS: [64, 128, 256], MERGE_FROM: [3, 5, 8], PACKETS: [0, 1]}
    worth_trying: PACKETS == 0 || MERGE_FROM == 5

# Only the host reads PACKETS. Packets do less work, but the slowest one takes long, and only a large search hides that.
defaults:
  - {use: waves THREADS=128 MERGE_FROM=5 PACKETS=1, when: size >= 262144}
  - {use: waves THREADS=128 MERGE_FROM=5 PACKETS=0, when: size < 262144}
