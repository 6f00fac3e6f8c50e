// Builds the tree of tree.h. A wave frames each cloud by a few of its points, and a thread gives each point
// its place along a Hilbert curve through that frame. After the sort, a wave bounds each node, a level a
// launch. Only the speed of a search depends on how good the frame is.
#include "common/curves.cuh"
#include "points/tree.cuh"

J3D_CONST(THREADS, 256);

// ---- Frames ----

struct Range {
  float low, high;
};

// Of the values of the `present` lanes, less an eighth at each end, so that outliers do not stretch it.
DEVICE Range trimmed_range(float value, LaneMask present) {
  int rank = 0;
  for (int lane = 0; lane < WAVE; lane++) {
    const float other = wave_shuffle(value, lane);
    rank += present >> lane & 1 && (other < value || (other == value && lane < lane_index()));
  }
  const int count = popcount(present), trimmed = count / 8;
  const auto ranked = [&](int wanted) {
    return wave_shuffle(value, first_lane(wave_ballot(rank == wanted) & present));
  };
  return {ranked(trimmed), ranked(count - 1 - trimmed)};
}

// The golden ratio spreads the lanes over the cloud, and does not beat with the lines of a scanner.
DEVICE int sampled_row(const Span &cloud) {
  return cloud.begin + int(u64(u32(lane_index()) * 0x9e3779b9u) * u32(cloud.end - cloud.begin) >> 32);
}

J3D_KERNEL(point_index_frames, IndexArgs, THREADS, 0) {
  follow_previous_launch();
  check_offsets<THREADS>(args.fault, IN_OFFSETS, args.clouds);
  const int cloud = int(global_thread_index(THREADS) / WAVE);
  if (cloud >= args.clouds.count)
    return;
  const Span span = span_of(args.clouds, cloud);
  const bool is_empty = span.begin == span.end;
  const Position sample =
      is_empty ? Position{} : position_at(args.points, args.point_stride, sampled_row(span));
  Frame frame = {};
  if (const LaneMask present = wave_ballot(is_finite(sample))) {
    const Range x = trimmed_range(sample.x, present), y = trimmed_range(sample.y, present),
                z = trimmed_range(sample.z, present);
    const float width = max_number(max_number(x.high - x.low, y.high - y.low), z.high - z.low);
    frame = {{x.low / 2 + x.high / 2, y.low / 2 + y.high / 2, z.low / 2 + z.high / 2},
             width > 0 ? quick_divide(0.25f, width) : 1};
  }
  if (lane_index() != 0)
    return;
  args.frames[cloud] = frame;
  args.kept_offsets[cloud + 1] = span.end;
  if (cloud == 0)
    args.kept_offsets[0] = 0;
}

// ---- Keys ----

// The frame takes the middle half of an axis. Beyond it cells widen with the distance, up to 2^32 radii.
DEVICE u32 cell_of(float coordinate, const Frame &frame, int axis, int bits) {
  const float along = (coordinate - frame.centre[axis]) * frame.inverse_radius, away = magnitude(along);
  const float squeezed = away <= 1 ? away : 1 + quick_log2(away) / 32, cells = float(1 << bits);
  return u32(min_number(max_number((2 + (along < 0 ? -squeezed : squeezed)) * (cells / 4), 0), cells - 1));
}

J3D_KERNEL(point_index_keys, IndexArgs, THREADS, 0) {
  follow_previous_launch();
  fill_words<THREADS>(args.sort_counters, args.sort_counter_vectors, 0);
  const int row = int(global_thread_index(THREADS)), bits = args.axis_bits;
  if (row >= args.clouds.rows)
    return;
  const int cloud = cloud_of(args.clouds, row);
  const Frame frame = args.frames[cloud];
  const Position at = position_at(args.points, args.point_stride, row);
  const u64 place = is_finite(at) ? hilbert_code(cell_of(at.x, frame, 0, bits), cell_of(at.y, frame, 1, bits),
                                                 cell_of(at.z, frame, 2, bits), bits)
                                  : 0;
  args.keys[row] = u64(cloud) << 3 * bits | place;
}

// ---- Nodes ----

// Turns the bits of floats into integers of the same order, and back.
DEVICE int in_order(int bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

DEVICE float wave_least(float x) { return float_of_bits(in_order(wave_min(in_order(int(bits_of(x)))))); }
DEVICE float wave_most(float x) { return -wave_least(-x); }

DEVICE TreeNode empty_node() {
  const float far = float_of_bits(INFINITY_BITS);
  return {{far, far, far}, NO_ROW, {-far, -far, -far}, 0};
}

// Each lane has one child, and `child` is its number.
DEVICE void store_parent(TreeNode *parents, int child, const TreeNode &own) {
  const TreeNode parent = {{wave_least(own.low.x), wave_least(own.low.y), wave_least(own.low.z)},
                           wave_min(own.lowest_row),
                           {wave_most(own.high.x), wave_most(own.high.y), wave_most(own.high.z)},
                           0};
  if (lane_index() == 0)
    parents[child / WAVE] = parent;
}

J3D_KERNEL(point_index_points, IndexArgs, THREADS, 0) {
  follow_previous_launch();
  const int place = int(global_thread_index(THREADS));
  if (place - lane_index() >= args.clouds.rows)
    return;
  TreeNode own = empty_node();
  if (place < args.clouds.rows) {
    const int row = int(args.order[place]);
    const Position at = position_at(args.points, args.point_stride, row);
    const float nan = float_of_bits(~0u >> 1);
    points_of(args.tree)[place] = {is_finite(at) ? at : Position{nan, nan, nan}, row};
    if (is_finite(at))
      own = {at, row, at, 0};
  }
  store_parent(nodes_of(args.tree, 0), place, own);
}

J3D_KERNEL(point_index_nodes, IndexArgs, THREADS, 0) {
  follow_previous_launch();
  const int child = int(global_thread_index(THREADS));
  if (child - lane_index() >= args.children)
    return;
  TreeNode own = empty_node();
  if (child < args.children)
    own = nodes_of(args.tree, args.level - 1)[child];
  store_parent(nodes_of(args.tree, args.level), child, own);
}
