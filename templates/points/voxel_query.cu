// A thread enters each voxel in the table. A wave takes a query, and its lanes the cells of the part of the
// window that is inside the grid, in order, so that a ballot tells each hit its place. Most cells are empty,
// and cost only the load from the table, of which several are in flight.
J3D_CHOICE(THREADS, 128, 64, 256);
J3D_CHOICE(LOADS, 4, 2, 8);

#include "common/fault.cuh"
#include "points/position.cuh"
#include "points/voxel_query.h"

DEVICE bool check_coordinate(const VoxelQueryArgs &args, int row, int column, int value) {
  const bool is_inside = u32(value) < u32(args.extents[column]);
  if (!is_inside)
    record_fault(args.fault, {FAULT_COORDINATE, column, row, value, args.extents[column]});
  return is_inside;
}

// The table is all -1, which as an unsigned number is above every row.
J3D_KERNEL(voxel_table, VoxelQueryArgs, THREADS, 0) {
  const int row = int(global_thread_index(THREADS));
  if (row >= args.rows)
    return;
  i64 cell = 0;
#pragma unroll
  for (int column = 0; column < 4; column++) {
    const int value = args.coords[i64(row) * args.coords_stride + column];
    if (!check_coordinate(args, row, column, value))
      return;
    cell = cell * args.extents[column] + value;
  }
  atomic_min(reinterpret_cast<u32 *>(args.table + cell), u32(row));
}

// A lane's way through a query's window, WAVE cells at a step.
struct Window {
  const int *corner;
  int sizes[3], at[3], step[3];

  DEVICE Window(const VoxelQueryArgs &args, int query) {
    const int *coords = args.coords + i64(query) * args.coords_stride;
    i64 cell = coords[0];
    bool is_empty = !check_coordinate(args, query, 0, coords[0]);
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
      const int centre = coords[1 + axis], reach = args.reach[axis], extent = args.extents[1 + axis];
      const i64 low = max(i64(centre) - reach, i64(0)), high = min(i64(centre) + reach + 1, i64(extent));
      is_empty |= low >= high;
      sizes[axis] = is_empty ? 1 : int(high - low);
      cell = is_empty ? 0 : cell * extent + low;
    }
    corner = args.table + cell;
    sizes[0] = is_empty ? 0 : sizes[0];
    split(lane_index(), at);
    split(WAVE, step);
  }

  DEVICE void split(u32 number, int (&place)[3]) const {
    const u32 line = number / sizes[2];
    place[0] = int(line / sizes[1]);
    place[1] = int(line % sizes[1]);
    place[2] = int(number % sizes[2]);
  }

  DEVICE int cells() const { return sizes[0] * sizes[1] * sizes[2]; }

  // The entry of the lane's cell, which is negative past the window's end.
  DEVICE int take(const VoxelQueryArgs &args) {
    const int entry =
        at[0] < sizes[0] ? corner[(i64(at[0]) * args.extents[2] + at[1]) * args.extents[3] + at[2]] : -1;
    bool carries = false;
#pragma unroll
    for (int axis = 2; axis >= 0; axis--) {
      at[axis] += step[axis] + carries;
      carries = axis > 0 && at[axis] >= sizes[axis];
      at[axis] -= carries ? sizes[axis] : 0;
    }
    return entry;
  }
};

DEVICE bool is_hit(const VoxelQueryArgs &args, int query, const Position &centre, int row) {
  if (row >= args.rows)
    record_fault(args.fault, {FAULT_STRAY_VOXEL, 0, query, row, args.rows});
  return u32(row) < u32(args.rows) &&
         squared_length(position_at(args.points, args.point_stride, row) - centre) <= args.squared_radius;
}

J3D_KERNEL(voxel_query, VoxelQueryArgs, THREADS, 0, LOADS <= 4 ? 50 : 0) {
  follow_previous_launch();
  const int query = block_index() * (THREADS / WAVE) + wave_index();
  if (query >= args.query_rows)
    return;
  const Position centre = position_at(args.queries, args.query_stride, query);
  int *indices = args.indices + i64(query) * args.index_stride;
  Window window(args, query);
  int count = 0, first = -1;
  for (int done = 0; done < window.cells() && count < args.samples; done += LOADS * WAVE) {
    int rows[LOADS];
#pragma unroll
    for (int &row : rows)
      row = window.take(args);
#pragma unroll
    for (int &row : rows)
      row = row >= 0 && is_hit(args, query, centre, row) ? row : -1;
#pragma unroll
    for (const int row : rows) {
      const LaneMask hits = wave_ballot(row >= 0);
      if (!hits)
        continue;
      if (count == 0)
        first = int(wave_shuffle(u32(row), first_lane(hits)));
      if (const int place = count + popcount(hits & lanes_below()); row >= 0 && place < args.samples)
        indices[place] = row;
      count += popcount(hits);
    }
  }
  for (int place = count + lane_index(); place < args.samples; place += WAVE)
    indices[place] = first;
}
