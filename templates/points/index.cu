// Builds the tree of tree.h. A wave frames each cloud by a few of its points, and a thread gives each point
// its place along a Hilbert curve through that frame. After the sort, a wave bounds each node, a level a
// launch. The first two kernels also serve to sort queries. Only speed depends on how good a frame is.
#include "common/curves.cuh"
#include "points/tree.cuh"

J3D_CONST(THREADS, 256);

// ---- Frames ----

// Of the values of the `present` lanes.
DEVICE float wave_median(float value, LaneMask present) {
  int rank = 0;
#pragma unroll 4
  for (int lane = 0; lane < WAVE; lane++) {
    const float other = wave_shuffle(value, lane);
    rank += present >> lane & 1 && (other < value || (other == value && lane < lane_index()));
  }
  return wave_shuffle(value, first_lane(wave_ballot(rank == popcount(present) / 2) & present));
}

// Medians ignore outliers, and a point that pads the cloud many times over counts once.
DEVICE Frame frame_of(const Position &sample) {
  constexpr float RADIUS = 16; // in median distances from the centre
  const LaneMask alike =
      wave_match((bits_of(sample.x) * 0x9e3779b9u + bits_of(sample.y)) * 0x9e3779b9u + bits_of(sample.z));
  const LaneMask present = wave_ballot(is_finite(sample) && first_lane(alike) == lane_index());
  if (!present)
    return {};
  const Position centre = {wave_median(sample.x, present), wave_median(sample.y, present),
                           wave_median(sample.z, present)};
  const float spread = wave_median(longest_side(sample - centre), present);
  return {{centre.x, centre.y, centre.z}, spread > 0 ? quick_divide(1 / RADIUS, spread) : 1};
}

// The golden ratio spreads the lanes over the cloud, and does not beat with the lines of a scanner.
DEVICE int sampled_row(const Span &cloud) {
  return cloud.begin + int(u64(u32(lane_index()) * 0x9e3779b9u) * u32(cloud.end - cloud.begin) >> 32);
}

J3D_KERNEL(point_index_frames, IndexArgs, THREADS, 0) {
  follow_previous_launch();
  check_offsets<THREADS>(args.fault, args.kept_offsets ? IN_OFFSETS : IN_QUERY_OFFSETS, args.clouds);
  const int cloud = int(global_thread_index(THREADS) / WAVE);
  if (cloud >= args.clouds.count)
    return;
  const Span span = span_of(args.clouds, cloud);
  const bool is_empty = span.begin == span.end;
  const Position sample =
      is_empty ? Position{} : position_at(args.points, args.point_stride, sampled_row(span));
  const Frame frame = frame_of(sample);
  if (lane_index() != 0)
    return;
  args.frames[cloud] = frame;
  if (args.kept_offsets)
    args.kept_offsets[cloud + 1] = span.end;
  if (args.kept_offsets && cloud == 0)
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

// Each lane has one child, and `child` is its number.
DEVICE void store_parent(TreeNode *parents, int child, const TreeNode &own) {
  const TreeNode parent = node_of_wave(own);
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
