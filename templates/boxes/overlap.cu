// A block takes ROWS boxes of `a`, and each of its threads one box of `b`. A thread first writes zeros down
// its column, noting the few rows whose circles meet its own, and then clips only those.
J3D_CHOICE(THREADS, 128, 64, 256);
J3D_CHOICE(ROWS, 32, 8);
J3D_CONST(TILE_BYTES, ROWS * 48);

#include "boxes/footprint.cuh"
#include "ops/box_overlap.h"

struct Box {
  Footprint footprint;
  f32 z, height; // 0 and 1 where areas are compared
};

template <typename Call> DEVICE Box box_at(const Call &call, const j3d_tensor &boxes, i64 row) {
  const f32 *values = tensor_row<f32>(boxes, row);
  Box box = {footprint_of(values, int(call.columns)), call.dims == 3 ? values[2] : 0,
             call.dims == 3 ? values[5] : 1};
  if (!is_position(box.z) || !is_size(box.height))
    box.footprint.reach = not_a_number();
  return box;
}

DEVICE f32 volume_of(const Box &box) { return unfused_multiply(area_of(box.footprint), box.height); }

DEVICE f32 overlap_of(const Box &a, const Box &b, i64 measure) {
  const f32 height =
      min_number((a.height + b.height) / 2 - magnitude(b.z - a.z), min_number(a.height, b.height));
  const f32 shared = unfused_multiply(shared_area(a.footprint, b.footprint), max_number(height, 0));
  if (measure == J3D_BOX_OVERLAP_MEASURE_IOU)
    return over_union(shared, volume_of(a), volume_of(b));
  return measure == J3D_BOX_OVERLAP_MEASURE_IOF && shared > 0 ? exact_divide(shared, volume_of(a)) : shared;
}

J3D_KERNEL(box_overlap, j3d_box_overlap_call, THREADS, TILE_BYTES) {
  follow_previous_launch();
  const int tiles_across = ceil_div(int(args.b_count), THREADS),
            tiles_down = ceil_div(int(args.a_count), ROWS);
  const int column = block_index() % tiles_across * THREADS + thread_index();
  const int top = block_index() / tiles_across % tiles_down * ROWS, rows = min(int(args.a_count) - top, ROWS);
  const i64 sample = block_index() / tiles_across / tiles_down, first_row = sample * args.a_count + top;

  auto &tile = shared_memory<Box[ROWS], TILE_BYTES>();
  const Box own = box_at(args, args.b, sample * args.b_count + min(column, int(args.b_count) - 1));
  if (thread_index() < rows)
    tile[thread_index()] = box_at(args, args.a, first_row + thread_index());
  sync_block();
  if (column >= args.b_count)
    return;

  u32 near = 0;
#pragma unroll
  for (int row = 0; row < ROWS; row++)
    if (row < rows) {
      near |= u32(may_meet(tile[row].footprint, own.footprint)) << row;
      tensor_row<f32>(args.overlap, first_row + row)[column] = 0;
    }
  for (; near; near &= near - 1) {
    const int row = lowest_bit(near);
    tensor_row<f32>(args.overlap, first_row + row)[column] = overlap_of(Box(tile[row]), own, args.measure);
  }
}

J3D_KERNEL(box_overlap_aligned, j3d_box_overlap_aligned_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.pairs)
    return;
  const Box a = box_at(args, args.a, row), b = box_at(args, args.b, row);
  *tensor_row<f32>(args.overlap, row) =
      may_meet(a.footprint, b.footprint) ? overlap_of(a, b, args.measure) : 0;
}
