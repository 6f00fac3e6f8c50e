// Both searches want the points with the smallest keys: (distance, row) for the nearest, and the row alone
// within a region. A wave takes a query, and walks the tree of tree.h depth first. At a node each lane bounds
// the keys below one child, and the wave enters the children in order of those bounds, for as long as one
// could hold a key that is wanted. One walk finds up to WAVE keys, and the next goes on from the last of
// them.
J3D_CHOICE(THREADS, 128, 64, 256);

#include "points/shortlist.cuh"
#include "points/tree.cuh"

J3D_CONST(STACK_BYTES, 4 * THREADS * 8);
J3D_CONST(REGISTERS, 48);
constexpr int WAVE_BITS = WAVE == 64 ? 6 : 5;

// Rounding keeps order, so along no axis is this more than the step computed to a point of the node.
DEVICE Position gap_to(const TreeNode &node, const Position &query) {
  const Position below = node.low - query, above = query - node.high;
  return {max_number(max_number(below.x, above.x), 0), max_number(max_number(below.y, above.y), 0),
          max_number(max_number(below.z, above.z), 0)};
}

// ---- The two orders. `key` is a point's, and `bound` is at most the key of any point below a node. ----

struct ByDistance {
  using Key = u64;
  static constexpr Key NONE = u64(INFINITY_BITS) << 32; // NaN is above it

  static DEVICE Key key(const SearchArgs &, const Position &step, int row) {
    return u64(bits_of(squared_length(step))) << 32 | u32(row);
  }
  static DEVICE Key bound(const SearchArgs &args, const Position &gap, int row) {
    return key(args, gap, row);
  }
};

struct ByRowInRegion {
  using Key = u32;
  static constexpr Key NONE = NO_ROW;

  static DEVICE float extent(const SearchArgs &args, const Position &step) {
    return args.is_cube ? max_number(max_number(magnitude(step.x), magnitude(step.y)), magnitude(step.z))
                        : squared_length(step);
  }
  static DEVICE Key key(const SearchArgs &args, const Position &step, int row) {
    const float away = extent(args, step);
    return away < args.outer_extent && (away >= args.inner_extent || away == 0) ? row : NONE;
  }
  static DEVICE Key bound(const SearchArgs &args, const Position &gap, int row) {
    return extent(args, gap) < args.outer_extent ? row : NONE;
  }
};

// ---- The walk ----

template <typename Order> struct Search {
  using Key = typename Order::Key;
  static constexpr Key NONE = Order::NONE;

  const SearchArgs &args;
  Position query;
  Span cloud;
  Key least = 0; // that no earlier walk has found
  bool has_more; // it may have, that is

  DEVICE Search(const SearchArgs &arguments, int query_row)
      : args(arguments), query(position_at(args.queries, args.query_stride, query_row)),
        cloud(span_of(args.tree.clouds, cloud_of(args.query_clouds, query_row))),
        has_more(cloud.begin < cloud.end && is_finite(query)) {}

  DEVICE Key key_at(int place) const {
    if (place < cloud.begin || place >= cloud.end)
      return NONE;
    const TreePoint point = points_of(args.tree)[place];
    const Key key = Order::key(args, point.at - query, point.row);
    return key < least ? NONE : key;
  }

  DEVICE Key bound_at(int level, int number) const {
    const int shift = (level + 1) * WAVE_BITS;
    if (number < cloud.begin >> shift || number > (cloud.end - 1) >> shift)
      return NONE;
    const TreeNode node = nodes_of(args.tree, level)[number];
    return Order::bound(args, gap_to(node, query), node.lowest_row);
  }

  DEVICE void walk(Shortlist<Key, NONE> &found) const {
    auto &stack =
        shared_memory<Key[TREE_LEVELS - 1][THREADS], STACK_BYTES>(); // the bounds of the levels above
    // At this level the whole cloud is among siblings, of which `first` is the first.
    const int top = highest_bit(u32(cloud.begin ^ (cloud.end - 1)) | WAVE) / WAVE_BITS - 1;
    int level = top, first = cloud.begin >> (top + 1) * WAVE_BITS & -WAVE;
    for (Key bound = bound_at(level, first + lane_index());;) {
      const int lane = least_lane(bound, found.limit);
      if (lane < 0) {
        if (level == top)
          return;
        bound = stack[level++][thread_index()];
        first = first >> WAVE_BITS & -WAVE;
        continue;
      }
      bound = lane == lane_index() ? NONE : bound;
      const int first_child = (first + lane) * WAVE;
      if (level == 0) {
        found.offer(key_at(first_child + lane_index()));
        continue;
      }
      stack[--level][thread_index()] = bound;
      first = first_child;
      bound = bound_at(level, first + lane_index());
    }
  }

  // This lane's of the next keys, if it is one of the `wanted`, or NONE.
  DEVICE Key next(int wanted) {
    Shortlist<Key, NONE> found = {min(wanted, WAVE)};
    if (has_more)
      walk(found);
    has_more = found.limit < NONE;
    least = found.limit + 1;
    return lane_index() < wanted ? found.own : NONE;
  }

  DEVICE int index_of(Key key) const {
    return key < NONE ? int(u32(key)) - (args.global_indices ? 0 : cloud.begin) : -1;
  }
};

// The wave's query, or -1.
DEVICE int begin_search(const SearchArgs &args) {
  follow_previous_launch();
  check_offsets<THREADS>(args.fault, IN_QUERY_OFFSETS, args.query_clouds);
  const int query = block_index() * (THREADS / WAVE) + wave_index();
  return query < args.query_clouds.rows ? query : -1;
}

J3D_KERNEL(knn, SearchArgs, THREADS, STACK_BYTES, REGISTERS) {
  const int query = begin_search(args);
  if (query < 0)
    return;
  Search<ByDistance> search(args, query);
  for (int done = 0; done < args.wanted; done += WAVE) {
    const u64 key = search.next(args.wanted - done);
    const int place = done + lane_index();
    if (place < args.wanted)
      args.indices[i64(query) * args.index_stride + place] = search.index_of(key);
    if (place < args.wanted && args.squared_distances)
      args.squared_distances[i64(query) * args.distance_stride + place] = float_of_bits(leading(key));
  }
}

J3D_KERNEL(ball_query, SearchArgs, THREADS, STACK_BYTES, REGISTERS) {
  const int query = begin_search(args);
  if (query < 0)
    return;
  Search<ByRowInRegion> search(args, query);
  int padding = -1, count = 0;
  for (int done = 0; done < args.wanted; done += WAVE) {
    const int index = search.index_of(search.next(args.wanted - done)), place = done + lane_index();
    if (done == 0 && args.pads_with_first)
      padding = int(wave_shuffle(u32(index), 0));
    count += popcount(wave_ballot(index >= 0));
    if (place < args.wanted)
      args.indices[i64(query) * args.index_stride + place] = index >= 0 ? index : padding;
  }
  if (args.counts && lane_index() == 0)
    args.counts[query] = count;
}
