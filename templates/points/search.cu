// Both searches want the points with the smallest keys: (distance, row) for the nearest, and the row alone
// within a region. Here a wave takes a query, and its lanes the points of a leaf. One walk (walk.cuh) finds
// up to WAVE keys, and the next goes on from the last of them. Where many queries want few neighbours,
// packets.cuh takes over.
#include "points/query.cuh"
#include "points/shortlist.cuh"

J3D_CONST(REGISTERS, 48);

// ---- The two orders. `key` is a point's, and `bound` a node's. ----

struct ByDistance {
  using Key = u64;
  static constexpr Key NONE = NO_DISTANCE;

  static DEVICE Key key(const SearchArgs &, const Position &step, int row) { return distance_key(step, row); }
  static DEVICE Key bound(const SearchArgs &, const Position &gap, int row) { return distance_key(gap, row); }
};

struct ByRowInRegion {
  using Key = u32;
  static constexpr Key NONE = NO_ROW;

  static DEVICE float extent(const SearchArgs &args, const Position &step) {
    return args.is_cube ? longest_side(step) : squared_length(step);
  }
  static DEVICE Key key(const SearchArgs &args, const Position &step, int row) {
    const float away = extent(args, step);
    return away < args.outer_extent && (away >= args.inner_extent || away == 0) ? row : NONE;
  }
  static DEVICE Key bound(const SearchArgs &args, const Position &gap, int row) {
    return extent(args, gap) < args.outer_extent ? row : NONE;
  }
};

// ---- One query's search, as a seeker ----

template <typename Order> struct Search {
  using Key = typename Order::Key;
  static constexpr Key NONE = Order::NONE;

  const SearchArgs &args;
  Query query;
  Span cloud;
  Shortlist<Key, NONE> found = {};
  Key least = 0; // that no earlier walk has found
  bool may_have_more;

  DEVICE Search(const SearchArgs &arguments, int place)
      : args(arguments), query(query_at(args, place)),
        cloud(span_of(args.tree.clouds, cloud_of(args.query_clouds, place))),
        may_have_more(cloud.begin < cloud.end && is_finite(query.at)) {}

  DEVICE Key bound(TreeNode node) const {
    return Order::bound(args, gap_between(node, query.at, query.at), node.lowest_row);
  }
  DEVICE Key limit() const { return found.limit; }
  DEVICE bool wants(const TreeNode &) const { return true; }

  DEVICE void visit(int first) {
    Key key = NONE;
    if (const int place = first + lane_index(); place >= cloud.begin && place < cloud.end) {
      const TreePoint point = points_of(args.tree)[place];
      key = Order::key(args, point.at - query.at, point.row);
    }
    found.offer(key < least ? NONE : key);
  }

  // This lane's of the next keys, if it is one of the `wanted`, or NONE.
  DEVICE Key next(int wanted) {
    found = {min(wanted, WAVE)};
    if (may_have_more)
      walk(args.tree, cloud, *this);
    may_have_more = found.limit < NONE;
    least = found.limit + 1;
    return lane_index() < wanted ? found.own : NONE;
  }
};

DEVICE int own_place() { return block_index() * (THREADS / WAVE) + wave_index(); }

J3D_KERNEL(knn, SearchArgs, THREADS, STACK_BYTES, REGISTERS) {
  begin_search(args);
  if (own_place() >= args.query_clouds.rows)
    return;
  Search<ByDistance> search(args, own_place());
  for (int done = 0; done < args.wanted; done += WAVE) {
    const u64 key = search.next(args.wanted - done);
    if (done + lane_index() < args.wanted)
      store_nearest(args, search.cloud, search.query.row, done + lane_index(), key);
  }
}

J3D_KERNEL(ball_query, SearchArgs, THREADS, STACK_BYTES, REGISTERS) {
  begin_search(args);
  if (own_place() >= args.query_clouds.rows)
    return;
  Search<ByRowInRegion> search(args, own_place());
  int padding = -1, count = 0;
  for (int done = 0; done < args.wanted; done += WAVE) {
    const int row = int(search.next(args.wanted - done)), place = done + lane_index();
    const int index = row == NO_ROW ? -1 : index_of(args, search.cloud, row);
    if (done == 0 && args.pads_with_first)
      padding = int(wave_shuffle(u32(index), 0));
    count += popcount(wave_ballot(index >= 0));
    if (place < args.wanted)
      args.indices[i64(search.query.row) * args.index_stride + place] = index >= 0 ? index : padding;
  }
  if (args.counts && lane_index() == 0)
    args.counts[search.query.row] = count;
}

#include "points/packets.cuh"
