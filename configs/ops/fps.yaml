# Farthest point sampling, under the rule of jit3d/fps.h. `size` is the number of points in a cloud.

fields:
  dtype: {values: [f16, bf16, f32, f64], default: f32, parameter: Element}
  dims: {range: [1, 65536], default: 3, parameter: DIMS}
  few_samples: {range: [0, 1], default: 0, about: Whether a cloud gets at most 512}
sizes: {typical: 4096, largest: 1073741823}

operators:
  fps:
    about: After the start, takes again and again the point that is farthest from all samples so far.
    arguments:
      clouds: {range: [0, 1073741823], default: 1, about: They share the rows equally unless told otherwise}
      samples: {range: [0, 2147483647], about: 'Of each cloud, or with `sample_offsets` of all'}
      rows: {extent: [0, 1073741823]}
      points: {in: dtype, shape: [rows, dims], counted: true, about: Cloud after cloud}
      lengths: {in: i32, shape: [clouds], optional: true, dense: true, about: How much of its share each cloud uses}
      offsets: {in: i32, shape: [clouds + 1], optional: true, dense: true, about: Where each cloud begins}
      sample_counts: {in: i32, shape: [clouds], optional: true, dense: true, about: The rest of a row is -1}
      sample_offsets: {in: i32, shape: [clouds + 1], optional: true, dense: true, about: Where each cloud's samples begin}
      starts: {in: i32, shape: [clouds], optional: true, dense: true, about: In place of `start`}
      start: {range: [0, 2147483647], default: 0, about: Each cloud's first sample}
      padding: {values: [none, minus_one, first_point], default: none, about: What follows a short cloud's last point}
      global_indices: {range: [0, 1], default: 0, about: 'Indices are rows of `points`, and not counted within each cloud'}
      index_dtype: {values: [i32, i64], default: i64}
      largest_cloud: {range: [0, 9223372036854775807], default: 0, about: 'With `offsets`: about how large, if known'}
      most_samples: {range: [0, 9223372036854775807], default: 0, about: 'About the most that one cloud gets, if not `samples`'}
      indices: {out: index_dtype, shape: ['clouds if !sample_offsets', samples]}
      gathered: {out: dtype, shape: ['clouds if !sample_offsets', samples, dims], optional: true, about: The sampled points}
    size: 'offsets && largest_cloud ? min(largest_cloud, rows) : ceil_div(rows, max(clouds, 1))'

manifest:
  - {few_samples: [0, 1], size: [1024, 4096, 16384, 131072]}

cases:
  common: {clouds: 1, rows: clouds * size, index_dtype: i32}
  tune:
    clouds: min(ceil_div(131072, size), 4)
    samples: 'min(ceil_div(size, 4), few_samples ? 256 : 4096)'
  test:
    small: {size: 1000, clouds: 2, samples: 100, gathered: true}
    few_of_many: {size: 5000, few_samples: 1, samples: 100, start: 7}
    large: {size: 5000, samples: 100, index_dtype: i64}
    ragged:
      {dtype: f16, size: 200, clouds: 5, samples: 60, padding: minus_one, gathered: true,
       lengths: {between: [20, 200]}, sample_counts: {between: [0, 60]}, starts: {between: [0, 19]}}
    stacked:
      {dtype: f64, dims: 5, size: 100, clouds: 4, samples: 90, padding: first_point, global_indices: 1,
       offsets: {rising_to: rows}, sample_offsets: {rising_to: samples}}
  bench:
    batch: {size: 16384, clouds: 8, samples: size / 4}

variants:
  block:
    template: fps/block
    space:
      THREADS: [64, 128, 256, 512, 1024]
      POINTS: [1, 2, 4, 8, 16, 32]
    # Registers for the whole cloud but not twice over.
    worth_trying: THREADS * POINTS >= size && THREADS * POINTS < 2 * max(size, 256)
  cluster:
    template: fps/cluster
    space:
      THREADS: [64, 128, 256, 512]
      POINTS: [2, 4, 8, 16, 32]
      BLOCKS: [2, 4, 8]
    worth_trying: size > 2048 && BLOCKS * THREADS * POINTS >= size && BLOCKS * THREADS * POINTS < 2 * size
  rounds:
    template: fps/rounds
    space:
      THREADS: [512, 896, 1024]
      POINTS: [1, 2, 4, 8, 9, 16]
    worth_trying: size > 2048

# The first that applies to the problem and the target.
defaults:
  - {use: block THREADS=128 POINTS=2, when: size <= 256}
  - {use: block THREADS=128 POINTS=8, when: size <= 1024}
  - {use: block THREADS=128 POINTS=16, when: size <= 2048}
  - {use: block THREADS=128 POINTS=32, when: size <= 4096}
  - {use: block THREADS=256 POINTS=16, when: size <= 4096}
  - {use: cluster THREADS=128 POINTS=8 BLOCKS=8, when: few_samples && size <= 8192}
  - {use: cluster THREADS=128 POINTS=16 BLOCKS=8, when: few_samples && size <= 16384}
  - {use: cluster THREADS=128 POINTS=32 BLOCKS=8, when: few_samples && size <= 32768}
  - {use: rounds THREADS=896 POINTS=9, when: sizeof(dtype) < 8 && size > 262144 && size <= 1048576}
  - {use: rounds THREADS=896 POINTS=2, when: sizeof(dtype) < 8}
  - {use: rounds THREADS=512 POINTS=2}
  - {use: rounds THREADS=512 POINTS=1}
  - {use: rounds THREADS=256 POINTS=1}

# What automatic tuning tries beside the default. `warm` compiles these too, so keep it short.
shortlist:
  - {use: block THREADS=256 POINTS=4, when: size > 512 && size <= 1024}
  - {use: rounds THREADS=512 POINTS=2, when: size > 2048 && size <= 65536}
