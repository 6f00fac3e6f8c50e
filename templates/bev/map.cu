// Building a map. A thread takes a row of the source, a point or a cell. Intervals say where each cell's
// points are. Other sources give each point's cell, and the points are then listed cell by cell: by counting
// (locate, allot, list), or in a fixed order by sorting (locate, a sort, runs).
#include "bev/span.cuh"
#include "common/fault.cuh"
#include "common/prefix.cuh"

J3D_CONST(THREADS, 256);
J3D_CONST(ALLOT_BYTES, (THREADS / WAVE + 1) * 4);

template <typename T = int> DEVICE T entry(const Column &column, int row, int offset = 0) {
  return static_cast<const T *>(column.data)[i64(row) * column.stride + offset];
}

// This thread's row of the source, or -1.
DEVICE int own_row(const BevMapArgs &args) {
  const i64 row = global_thread_index(THREADS);
  if (row == 0)
    check_row_count(args.fault, args.device_rows, args.rows);
  return row < rows_in_use(args.device_rows, args.rows) ? int(row) : -1;
}

DEVICE int cell_at(const BevMapArgs &args, const int (&coords)[4]) {
  u32 cell = 0;
  bool is_inside = true;
#pragma unroll
  for (int axis = 0; axis < 4; axis++) {
    is_inside &= u32(coords[axis]) < u32(args.extents[axis]);
    cell += u32(coords[axis]) * u32(args.strides[axis]);
  }
  return is_inside ? int(cell) : -1;
}

DEVICE int cell_by_coords(const BevMapArgs &args, int point) {
  int coords[4];
#pragma unroll
  for (int axis = 0; axis < 4; axis++)
    coords[axis] = entry(args.coords, point, axis);
  return cell_at(args, coords);
}

DEVICE int cell_by_position(const BevMapArgs &args, int point) {
  int coords[4] = {0, 0, 0, point / (args.points / args.extents[3])};
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    const float steps =
        exact_divide(entry<float>(args.positions, point, axis) - args.lower[axis], args.step[axis]);
    coords[axis] = steps > -1 && steps < 0x1p31f ? int(steps) : -1;
  }
  return cell_at(args, coords);
}

// Cuts a long cell into about as many pieces as each has points, which bounds both steps of its sum.
DEVICE u32 make_span(const BevMap &map, int cell, int start, int length) {
  if (length <= map.longest)
    return pack_span(map, {start, length});
  const int count = min(ceil_div(length, map.longest), int(square_root(float(length))) + 1);
  const u32 first = atomic_add(&map.counts[0], u32(count));
  // Only overlapping intervals can run out of room.
  const int kept = first < u32(map.piece_capacity) ? min(count, map.piece_capacity - int(first)) : 0;
  for (int i = 0; i < kept; i++) {
    const int own = (length + i) / count;
    map.pieces[first + i] = {start, own, kept - i, cell};
    start += own;
  }
  return kept ? pack_span(map, {int(first), map.longest + 1}) : 0;
}

J3D_KERNEL(bev_clear, BevMapArgs, THREADS, 0) {
  follow_previous_launch();
  fill_words<THREADS>(args.map.counts, args.zeroed_vectors, 0);
  fill_words<THREADS>(args.map.cells, args.unset_vectors, ~0u);
}

J3D_KERNEL(bev_intervals, BevMapArgs, THREADS, 0) {
  const BevMap &map = args.map;
  follow_previous_launch();
  const int row = own_row(args);
  if (row < 0)
    return;
  const int start = entry(args.starts, row), length = entry(args.lengths, row);
  if (length == 0 || !check_entry(args.fault, IN_STARTS, row, start, 0, args.points - 1) ||
      !check_entry(args.fault, IN_LENGTHS, row, length, 0, args.points - start))
    return;
  const int cell = cell_by_coords(args, start);
  if (cell < 0)
    return;
  const u32 span = make_span(map, cell, start, length);
  if (map.cells && length <= map.longest)
    for (int i = 0; i < length; i++)
      map.cells[start + i] = cell;
  if (map.spans && atomic_cas(&map.spans[cell], 0u, span))
    record_fault(args.fault, {FAULT_SAME_CELL, 0, row, cell, 0});
}

// A wave gives a piece's points their cell.
J3D_KERNEL(bev_long_intervals, BevMapArgs, THREADS, 0) {
  const BevMap &map = args.map;
  follow_previous_launch();
  for (int i = int(global_thread_index(THREADS) / WAVE), count = piece_count(map); i < count;
       i += block_count() * (THREADS / WAVE)) {
    const Piece piece = map.pieces[i];
    for (int point = lane_index(); point < piece.length; point += WAVE)
      map.cells[piece.start + point] = piece.cell;
  }
}

J3D_KERNEL(bev_ranks, BevMapArgs, THREADS, 0) {
  follow_previous_launch();
  const int row = own_row(args);
  if (row < 0)
    return;
  const int cell = entry(args.ranks_bev, row), point = entry(args.ranks_depth, row);
  const int given_pixel = args.ranks_feat.data ? entry(args.ranks_feat, row) : 0;
  if (!check_entry(args.fault, IN_RANKS_BEV, row, cell, 0, args.cell_count - 1) ||
      !check_entry(args.fault, IN_RANKS_DEPTH, row, point, 0, args.points - 1))
    return;
  if (args.ranks_feat.data) {
    const int plane = point / args.image_pixels,
              pixel = point - (plane - plane / args.depths) * args.image_pixels;
    if (!check_entry(args.fault, IN_RANKS_FEAT, row, given_pixel, pixel, pixel))
      return;
  }
  args.map.cells[point] = cell;
}

// Neighbouring lanes with one cell count themselves together.
DEVICE int arrive_at(u32 *counts, int cell) {
  const int lane = lane_index();
  const bool leads = int(wave_shuffle(u32(cell), max(lane - 1, 0))) != cell || lane == 0;
  const LaneMask leaders = wave_ballot(leads), later = leaders >> lane >> 1;
  const u32 before =
      leads && cell >= 0 ? atomic_add(&counts[cell], u32(later ? first_lane(later) + 1 : WAVE - lane)) : 0;
  const int leader = last_lane(leaders & (lanes_below() << 1 | 1));
  return int(wave_shuffle(before, leader)) + lane - leader;
}

J3D_KERNEL(bev_locate, BevMapArgs, THREADS, 0) {
  follow_previous_launch();
  const i64 point = global_thread_index(THREADS);
  int cell = -1;
  if (args.by_ranks)
    cell = point < args.points ? args.map.cells[point] : -1;
  else if (const int row = own_row(args); row >= 0)
    cell = args.coords.data ? cell_by_coords(args, row) : cell_by_position(args, row);
  const int arrival = args.arrivals ? arrive_at(args.map.spans, cell) : 0;
  if (point >= args.points)
    return;
  args.map.cells[point] = cell;
  if (args.arrivals)
    args.arrivals[point] = arrival;
}

// Turns each cell's count into its span. Blocks take their stretches of the list in any order.
J3D_KERNEL(bev_allot, BevMapArgs, THREADS, ALLOT_BYTES) {
  struct Shared {
    u32 wave_totals[THREADS / WAVE], start;
  } &shared = shared_memory<Shared, ALLOT_BYTES>();
  const BevMap &map = args.map;
  follow_previous_launch();
  const i64 cell = global_thread_index(THREADS);
  const u32 length = cell < args.cell_count ? map.spans[cell] : 0;
  const BlockSum<u32> sum = block_sum(length, shared.wave_totals);
  if (thread_index() == 0 && sum.total)
    shared.start = atomic_add(&map.counts[1], sum.total);
  sync_block();
  if (length)
    map.spans[cell] = make_span(map, int(cell), int(shared.start + sum.before), int(length));
}

J3D_KERNEL(bev_list, BevMapArgs, THREADS, 0) {
  const BevMap &map = args.map;
  follow_previous_launch();
  const i64 point = global_thread_index(THREADS);
  if (point >= args.points)
    return;
  const int cell = map.cells[point], arrival = args.arrivals[point];
  if (cell < 0)
    return;
  const Span span = span_of(map, cell);
  map.list[(span.length > map.longest ? map.pieces[span.start].start : span.start) + arrival] = int(point);
}

// The first of a run of equal cells searches for its end, in steps that grow and then shrink.
J3D_KERNEL(bev_runs, BevMapArgs, THREADS, 0) {
  follow_previous_launch();
  const int first = int(global_thread_index(THREADS));
  const int cell = first < args.points ? args.sorted_cells[first] : -1;
  if (cell < 0 || (first && args.sorted_cells[first - 1] == cell))
    return;
  const auto is_in_run = [&](int place) { return place < args.points && args.sorted_cells[place] == cell; };
  int last = first, step = 1;
  for (; is_in_run(last + step); step *= 2)
    last += step;
  while (step /= 2)
    last += is_in_run(last + step) ? step : 0;
  args.map.spans[cell] = make_span(args.map, cell, first, last + 1 - first);
}
