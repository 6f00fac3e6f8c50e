# Points to voxels, under the rule of jit3d/voxelize.h.

fields:
  dtype: {values: [f16, bf16, f32], default: f32, parameter: Mean, about: Of `means`}
  dims: {range: [1, 4], default: 3, parameter: DIMS, about: The first columns of a point are its position}
sizes: {typical: 120000, largest: 268435456}
template: voxelize/voxelize

operators:
  voxelize:
    about: Voxels are numbered by their first points, and each keeps its earliest.
    arguments:
      voxel_size: {real: [0, 3.4028235e38], length: dims}
      range_min: {real: [-3.4028235e38, 3.4028235e38], length: dims}
      range_max: {real: [-3.4028235e38, 3.4028235e38], length: dims}
      max_points: {range: [1, 65536], about: Of a voxel}
      max_voxels: {range: [0, 268435456]}
      xyz_order: {range: [0, 1], default: 0, about: 'Write coordinates in the order of the columns, and not reversed'}
      empty_mean: {range: [0, 1], default: 0, about: 'Pad `voxels` with the mean, and not with zeros'}
      with_sample: {range: [0, 1], default: 0, about: Put `sample` before the coordinates}
      sample: {range: [0, 2147483647], default: 0}
      rows: {extent: [0, 268435456]}
      channels: {extent: [0, 65536]}
      points: {in: f32, shape: [rows, channels], counted: true, sample: {between: [0, 1]}}
      coords: {out: i32, shape: [max_voxels, with_sample + dims], optional: true, count: voxel_count}
      means: {out: dtype, shape: [max_voxels, channels], optional: true, count: voxel_count, compare: exact}
      voxels: {out: f32, shape: [max_voxels, [max_points, channels]], optional: true, count: voxel_count, compare: exact}
      point_counts: {out: i32, shape: [max_voxels], optional: true, count: voxel_count, about: The points that each voxel kept}
      voxel_ids: {out: i32, shape: [rows], optional: true, about: 'Each point''s voxel even if that was full, or -1'}
      voxel_count: {out: i32, shape: [], optional: true, about: The rows in use}
      uncapped_count: {out: i32, shape: [], optional: true, about: The voxels that there would be without `max_voxels`}
    on_host: true

  voxel_cells:
    about: Each point's cell, or -1 in every column if it is outside the grid.
    arguments:
      voxel_size: voxelize
      range_min: voxelize
      range_max: voxelize
      xyz_order: voxelize
      rows: voxelize
      channels: voxelize
      points: {from: voxelize, counted: false, sample: {between: [0, 1]}}
      cells: {out: i32, shape: [rows, dims]}
    on_host: true

manifest:
  - {dtype: [f16, bf16, f32]}

cases:
  common:
    {rows: size, channels: 4, range_min: '0.05,0,0', range_max: '0.95,0.91,0.99', coords: true, means: true,
     voxel_count: true}
  test:
    # Some points lie outside the grid, some voxels are full, and some cells come too late for a voxel.
    crowded:
      {dtype: f16, size: 5000, voxel_size: '0.09,0.07,0.11', max_points: 4, max_voxels: 900, voxels: true,
       point_counts: true, voxel_ids: true, uncapped_count: true}
    cells: {run: [voxel_cells], size: 300, voxel_size: '0.09,0.07,0.11'}
  bench:
    means: {size: 120000, voxel_size: '0.01,0.01,0.1', max_points: 5, max_voxels: 120000, with_sample: 1}
