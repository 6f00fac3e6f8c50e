// A block takes a box, and goes through its sample's points in order, LISTERS at a time. For a grid it chains
// each cell's points into a list, which a thread for each cell and channel then follows. The backward pass
// goes the other way, from each point and channel to the boxes that hold it, and so needs no atomics.
J3D_CONST(LISTERS, 512);
J3D_CONST(LISTING_BYTES, LISTERS * 8 + LISTERS / WAVE * 4);
J3D_CONST(THREADS, 256);
J3D_CONST(FRAME_BYTES, THREADS * 32);

#include "boxes/scene.cuh"
#include "common/prefix.cuh"

struct Hit {
  int row, cell;
};

struct Listing {
  Hit hits[LISTERS];
  u32 wave_totals[LISTERS / WAVE];
};

// Calls take(row, the point in the box's frame, whether it is inside, the block's sum of that) on every
// thread, until that returns false or the points of the block's box run out.
template <typename Take> DEVICE void list_points(const BoxScene &scene, Listing &listing, Take take) {
  const int sample = block_index() / scene.box_count, end = first_row_of(scene, sample + 1);
  const Frame frame = frame_of(scene, row_of<f32>(scene.boxes, block_index()));
  for (int first = first_row_of(scene, sample); first < end; first += LISTERS) {
    const int row = first + thread_index();
    const Point local = seen_from(frame, point_at(scene, min(row, end - 1)));
    const bool is_inside = row < end && holds(frame, local);
    if (!take(row, local, is_inside, block_sum(u32(is_inside), listing.wave_totals)))
      return;
  }
}

// ---- Grids ----

DEVICE int cells_of(const RoiGridArgs &args) { return args.grid[0] * args.grid[1] * args.grid[2]; }

DEVICE int cell_along(f32 position, f32 size, int cells) {
  const f32 place = exact_divide(unfused_add(position, size / 2), exact_divide(size, f32(cells)));
  return int(min_number(max_number(place, 0), f32(cells - 1)));
}

DEVICE int cell_of(const RoiGridArgs &args, i64 box_row, Point local) {
  const f32 *box = row_of<f32>(args.scene.boxes, box_row);
  const int x = cell_along(local.x, box[3], args.grid[0]), y = cell_along(local.y, box[4], args.grid[1]);
  return (x * args.grid[1] + y) * args.grid[2] + cell_along(local.z, box[5], args.grid[2]);
}

DEVICE int last_lane(u64 lanes) {
  return lanes >> 32 ? 32 + highest_bit(u32(lanes >> 32)) : highest_bit(u32(lanes));
}

// One wave adds up to WAVE hits to their cells' lists.
DEVICE void chain_hits(const RoiGridArgs &args, const Hit *hits, int hit_count) {
  const bool has_hit = lane_index() < hit_count;
  const Hit hit = has_hit ? Hit(hits[lane_index()]) : Hit{-1, -1};
  const i64 cell = i64(block_index()) * cells_of(args) + hit.cell;
  const int count = has_hit ? args.counts[cell] : 0, last = has_hit ? args.last[cell] : -1;
  const LaneMask alike = wave_match(u32(hit.cell)), ahead = alike & lanes_below();
  const int rank = count + popcount(ahead);
  sync_wave();
  if (has_hit && rank < args.max_points) {
    int *earlier = args.earlier + i64(block_index() % args.scene.box_count) * args.scene.rows;
    earlier[hit.row] = ahead ? hits[last_lane(ahead)].row : last;
    if (rank + 1 == args.max_points || lane_index() == last_lane(alike)) {
      args.counts[cell] = rank + 1;
      args.last[cell] = hit.row;
    }
  }
  sync_wave();
}

J3D_KERNEL(roi_list_cells, RoiGridArgs, LISTERS, LISTING_BYTES) {
  follow_previous_launch();
  check_offsets<LISTERS>(args.scene);
  const i64 first_cell = i64(block_index()) * cells_of(args);
  for (int cell = thread_index(); cell < cells_of(args); cell += LISTERS) {
    args.counts[first_cell + cell] = 0;
    args.last[first_cell + cell] = -1;
  }
  auto &listing = shared_memory<Listing, LISTING_BYTES>();
  list_points(args.scene, listing, [&](int row, Point local, bool is_inside, BlockSum<u32> inside) {
    if (is_inside)
      listing.hits[inside.before] = {row, cell_of(args, block_index(), local)};
    sync_block();
    for (int first = 0; first < int(inside.total) && wave_index() == 0; first += WAVE)
      chain_hits(args, listing.hits + first, int(inside.total) - first);
    return true;
  });
}

J3D_KERNEL(roi_pool_cells, RoiGridArgs, THREADS, 0) {
  follow_previous_launch();
  const i64 element = global_thread_index(THREADS), cell = element / args.channels,
            box_row = cell / cells_of(args);
  if (box_row >= i64(args.scene.batch) * args.scene.box_count)
    return;
  const int *earlier = args.earlier + box_row % args.scene.box_count * args.scene.rows;
  f32 sum = 0, largest = 0;
  int argmax = -1;
  for (int row = args.last[cell]; row >= 0; row = earlier[row]) {
    const f32 value = row_of<f32>(args.features, row)[element - cell * args.channels];
    sum += value;
    if (argmax < 0 || value >= largest || value != value) {
      largest = value;
      argmax = row;
    }
  }
  args.pooled[element] = args.argmax ? largest : exact_divide(sum, f32(max(args.counts[cell], 1)));
  if (args.argmax)
    args.argmax[element] = argmax;
}

J3D_KERNEL(roi_pool_cells_backward, RoiGridArgs, THREADS, FRAME_BYTES, 64) {
  follow_previous_launch();
  check_offsets<THREADS>(args.scene);
  const i64 row = global_thread_index(THREADS) / args.channels,
            channel = global_thread_index(THREADS) % args.channels;
  f32 sum = 0;
  for_each_box_holding(args.scene, row, shared_memory<Frame[THREADS], FRAME_BYTES>(),
                       [&](int, i64 box_row, Point local) {
                         const i64 cell = box_row * cells_of(args) + cell_of(args, box_row, local),
                                   element = cell * args.channels + channel;
                         if (args.argmax ? args.argmax[element] == row : row <= args.last[cell])
                           sum += args.argmax ? args.pooled[element]
                                              : exact_divide(args.pooled[element], f32(args.counts[cell]));
                       });
  if (row < args.scene.rows)
    row_of<f32>(args.features, row)[channel] = sum;
}

// ---- Points ----

J3D_KERNEL(roi_list_points, RoiPointArgs, LISTERS, LISTING_BYTES) {
  follow_previous_launch();
  check_offsets<LISTERS>(args.scene);
  int *indices = args.indices + i64(block_index()) * args.samples, count = 0;
  list_points(args.scene, shared_memory<Listing, LISTING_BYTES>(),
              [&](int row, Point, bool is_inside, BlockSum<u32> inside) {
                if (is_inside && count + int(inside.before) < args.samples)
                  indices[count + inside.before] = row;
                count = min(count + int(inside.total), args.samples);
                sync_block();
                return count < args.samples;
              });
  for (int place = count + thread_index(); place < args.samples; place += LISTERS)
    indices[place] = count ? indices[place % count] : -1;
  if (thread_index() == 0)
    args.counts[block_index()] = count;
}

// A wave copies a point.
J3D_KERNEL(roi_copy_points, RoiPointArgs, THREADS, 0) {
  follow_previous_launch();
  const i64 place = global_thread_index(THREADS) / WAVE;
  if (place >= i64(args.scene.batch) * args.scene.box_count * args.samples)
    return;
  const int row = args.indices[place], columns = 3 + args.channels;
  for (int column = lane_index(); column < columns; column += WAVE)
    args.pooled[place * columns + column] = row < 0      ? 0
                                            : column < 3 ? row_of<f32>(args.scene.points, row)[column]
                                                         : row_of<f32>(args.features, row)[column - 3];
}
