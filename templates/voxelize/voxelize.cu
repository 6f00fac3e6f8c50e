// Voxels in order of first appearance, without a sort. The kernels run in turn:
//   clear   a thread a point empties the workspace, as far as this frame needs it;
//   insert  a thread a point hashes its cell, which learns its first point and how many it has;
//   number  a block a tile sums over the first points, which gives each voxel its number and room for a list;
//   assign  a thread a point writes its voxel's number, and competes for a place in that list;
//   gather  a thread for each channel of a voxel reads the list, and writes the mean and the padded points.
// Atomics only take minima and add integers, so the order of the threads never shows in a result.
J3D_RANGE(DIMS, 3, 1, 4);
J3D_TYPE(Mean, f32, f16, bf16);

#include "common/fault.cuh"
#include "common/hash.cuh"
#include "common/prefix.cuh"
#include "voxelize/streak.cuh"
#include "voxelize/voxelize.h"

J3D_CONST(THREADS, 256);
J3D_CONST(TILE_THREADS, 512);
J3D_CONST(SHARED_BYTES, 256);

constexpr u32 NO_SLOT = ~0u, NO_POINT = ~0u;

DEVICE int points_in_use(const VoxelJob &job) { return rows_in_use(job.device_rows, job.capacity); }

template <typename T> DEVICE T *row_of(const VoxelOutput &output, int row) {
  return static_cast<T *>(output.data) + row * output.stride;
}

// Along one axis, or -1 outside the grid. A NaN fails both comparisons.
DEVICE int coordinate_of(const VoxelJob &job, int point, int column) {
  const VoxelAxis &axis = job.axes[column];
  const float cell =
      exact_divide(job.points[point * job.point_stride + column] - axis.origin, axis.voxel_size);
  return cell >= 0 && cell < float(axis.cells) ? int(cell) : -1;
}

DEVICE u64 key_of(const VoxelJob &job, int point) {
  u64 key = 0;
  bool inside = true;
#pragma unroll
  for (int column = 0; column < DIMS; column++) {
    const int coordinate = coordinate_of(job, point, column);
    inside &= coordinate >= 0;
    key = key * u32(job.axes[column].cells) + u32(coordinate);
  }
  return inside ? key : EMPTY_KEY;
}

struct Cell {
  u32 first_point;
  int kept_points;
};

DEVICE Cell cell_in(const VoxelizeArgs &args, u32 slot) {
  if (slot == NO_SLOT)
    return {NO_POINT, 0};
  const auto fields = *reinterpret_cast<const Vector<u32, 2> *>(&args.slots[slot].row);
  return {fields.at[0], min(int(fields.at[1]) + 1, args.job.max_points)};
}

// A tally counts voxels and their kept points in one word, so that one sum serves both.
DEVICE u64 tally_of(const Cell &cell) { return u64(cell.kept_points) << 32 | 1; }
DEVICE int voxels_in(u64 tally) { return int(u32(tally)); }
DEVICE int kept_points_in(u64 tally) { return int(tally >> 32); }

J3D_KERNEL(voxelize_clear, VoxelizeArgs, THREADS, 0) {
  follow_previous_launch();
  const int point = int(global_thread_index(THREADS)), points = points_in_use(args.job);
  if (point == 0) {
    args.state->ticket = 0;
    check_row_count(args.fault, args.job.device_rows, args.job.capacity);
  }
  if (point % VOXELIZE_TILE == 0)
    args.tiles[point / VOXELIZE_TILE] = 0;
  if (point >= points)
    return;
#pragma unroll
  for (int i = 0; i < VOXELIZE_SLOTS_PER_POINT; i++)
    reinterpret_cast<Vector<u64, 2> *>(args.slots)[i * points + point] = {{EMPTY_KEY, EMPTY_KEY}};
  if (args.kept)
    args.kept[point] = NO_POINT;
}

// A streak of points in one cell goes to the table once, which spares a crowded cell most of its atomics.
J3D_KERNEL(voxelize_insert, VoxelizeArgs, THREADS, 0) {
  follow_previous_launch();
  const int point = int(global_thread_index(THREADS)), points = points_in_use(args.job);
  const u64 key = point < points ? key_of(args.job, point) : EMPTY_KEY;
  const Streak streak = find_streak(key);
  u32 slot = NO_SLOT;
  if (key != EMPTY_KEY && streak.lanes_before == 0)
    slot = hash_insert({args.slots, u32(VOXELIZE_SLOTS_PER_POINT * points)}, key, point);
  slot = wave_shuffle(slot, streak.first_lane);
  if (slot != NO_SLOT && streak.ends_here)
    atomic_add(&args.slots[slot].note, streak.lanes_before + 1);
  if (point < points)
    args.point_slots[point] = slot;
}

struct Shared {
  u64 wave_totals[TILE_THREADS / WAVE];
  u64 before_tile;
  int ticket;
};

DEVICE void write_totals(const VoxelizeArgs &args, int uncapped) {
  const int voxels = min(uncapped, args.job.max_voxels);
  args.state->voxels = voxels;
  if (args.job.voxel_count)
    *args.job.voxel_count = voxels;
  if (args.job.uncapped_count)
    *args.job.uncapped_count = uncapped;
}

J3D_KERNEL(voxelize_number, VoxelizeArgs, TILE_THREADS, SHARED_BYTES) {
  constexpr int ITEMS = VOXELIZE_TILE / TILE_THREADS;
  follow_previous_launch();
  Shared &shared = shared_memory<Shared, SHARED_BYTES>();
  const int points = points_in_use(args.job), last_tile = max(points - 1, 0) / VOXELIZE_TILE;
  const int tile = take_ticket(&args.state->ticket, shared.ticket);
  if (tile > last_tile)
    return;

  const int begin = tile * VOXELIZE_TILE + thread_index() * ITEMS;
  u32 slots[ITEMS];
  u64 tallies[ITEMS], own_total = 0;
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    slots[i] = begin + i < points ? args.point_slots[begin + i] : NO_SLOT;
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    const Cell cell = cell_in(args, slots[i]);
    tallies[i] = cell.first_point == u32(begin + i) ? tally_of(cell) : 0;
    own_total += tallies[i];
  }

  const BlockSum<u64> block = block_sum(own_total, shared.wave_totals);
  const u64 before_tile = block_sum_earlier_tiles(args.tiles, tile, block.total, shared.before_tile);
  if (tile == last_tile && thread_index() == 0)
    write_totals(args, voxels_in(before_tile + block.total));
  u64 earlier = before_tile + block.before;
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    if (tallies[i])
      args.earlier[begin + i] = earlier;
    earlier += tallies[i];
  }
}

DEVICE void open_voxel(const VoxelizeArgs &args, int voxel, int first_point, const KeptList &list) {
  const VoxelJob &job = args.job;
  if (job.coords.data) {
    int coordinates[DIMS], *row = row_of<int>(job.coords, voxel);
#pragma unroll
    for (int column = 0; column < DIMS; column++)
      coordinates[column] = coordinate_of(job, first_point, column);
    if (job.sample_columns)
      row[0] = job.sample;
#pragma unroll
    for (int column = 0; column < DIMS; column++)
      row[job.sample_columns + job.axes[column].position] = coordinates[column];
  }
  if (job.point_counts.data)
    *row_of<int>(job.point_counts, voxel) = list.length;
  if (args.kept) {
    args.lists[voxel] = list;
    atomic_store(&args.kept[list.begin], u32(first_point));
  }
}

// Each place keeps the lowest point that it is offered, and the other moves on. No point gets past the place
// that is its due, so the list ends up sorted; and a point may start at any place up to that one.
DEVICE void compete_for_place(u32 *list, int length, int place, u32 point) {
  for (; place < length && point != NO_POINT; place++) {
    const u32 holder = atomic_load(&list[place]), last_holder = atomic_load(&list[length - 1]);
    if (last_holder < point) // the fate of nearly every point of a crowded voxel
      return;
    if (point < holder)
      point = max(point, atomic_min(&list[place], point));
  }
}

J3D_KERNEL(voxelize_assign, VoxelizeArgs, THREADS, 0) {
  follow_previous_launch();
  const VoxelJob &job = args.job;
  const int point = int(global_thread_index(THREADS)), points = points_in_use(job);
  const u32 slot = point < points ? args.point_slots[point] : NO_SLOT;
  const Streak streak = find_streak(slot);
  if (point >= points)
    return;

  const Cell cell = cell_in(args, slot);
  const u64 earlier = slot == NO_SLOT ? 0 : args.earlier[cell.first_point];
  const int voxel = slot == NO_SLOT || voxels_in(earlier) >= job.max_voxels ? -1 : voxels_in(earlier);
  if (job.voxel_ids.data)
    *row_of<int>(job.voxel_ids, point) = voxel;
  if (voxel < 0)
    return;

  const KeptList list = {kept_points_in(earlier), cell.kept_points};
  const int known_earlier = streak.lanes_before + (int(cell.first_point) < point - streak.lanes_before);
  if (known_earlier == 0)
    open_voxel(args, voxel, point, list);
  else if (args.kept)
    compete_for_place(args.kept + list.begin, list.length, known_earlier, u32(point));
}

// Sums one channel of a list's points in order, and copies it to `padded` unless that is null.
DEVICE float sum_and_copy(const VoxelizeArgs &args, const KeptList &list, int channel, float *padded) {
  constexpr int BATCH = 8; // loads in flight
  const VoxelJob &job = args.job;
  float sum = 0;
  for (int begin = 0; begin < list.length; begin += BATCH) {
    float values[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const u32 point = args.kept[list.begin + min(begin + i, list.length - 1)];
      values[i] = job.points[point * job.point_stride + channel];
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      if (begin + i < list.length) {
        sum = unfused_add(sum, values[i]);
        if (padded)
          padded[i64(begin + i) * job.channels] = values[i];
      }
  }
  return sum;
}

J3D_KERNEL(voxelize_gather, VoxelizeArgs, THREADS, 0) {
  follow_previous_launch();
  const VoxelJob &job = args.job;
  const i64 item = global_thread_index(THREADS);
  const int voxel = int(item / job.channels), channel = int(item % job.channels);
  if (voxel >= args.state->voxels)
    return;

  const KeptList list = args.lists[voxel];
  float *padded = job.voxels.data ? row_of<float>(job.voxels, voxel) + channel : nullptr;
  float mean = exact_divide(sum_and_copy(args, list, channel, padded), float(list.length));
  if ((bits_of(mean) & 0x7fffffff) > 0x7f800000)
    mean = float_of_bits(MEAN_NAN_BITS);
  if (job.means.data)
    row_of<Mean>(job.means, voxel)[channel] = from_float<Mean>(mean);
  for (int place = list.length; padded && place < job.max_points; place++)
    padded[i64(place) * job.channels] = job.empty_mean ? mean : 0;
}

// An operator of its own, whose `coords` have a row a point. A thread takes one.
J3D_KERNEL(voxel_cells, VoxelizeArgs, THREADS, 0) {
  follow_previous_launch();
  const VoxelJob &job = args.job;
  const int point = int(global_thread_index(THREADS));
  if (point >= job.capacity)
    return;
  const bool is_inside = key_of(job, point) != EMPTY_KEY;
#pragma unroll
  for (int column = 0; column < DIMS; column++)
    row_of<int>(job.coords, point)[job.axes[column].position] =
        is_inside ? coordinate_of(job, point, column) : -1;
}
