// The nearest few of many queries. A wave takes a packet of WAVE queries that lie together along the curve,
// one a lane, and walks the tree once for them all. Each lane keeps its own nearest in registers. In a leaf
// it first marks the points that are near enough, and then inserts those, so a wave takes only as many turns
// as its busiest lane.
#pragma once

#include "points/query.cuh"

template <int KEPT> struct Packet {
  using Key = u64;
  static constexpr Key NONE = NO_DISTANCE;

  const Tree &tree;
  Span cloud;
  Position query;
  Key nearest[KEPT];  // ascending. The places that are not wanted come first and hold 0, which nothing
                      // displaces
  Position low, high; // of the queries
  Span seen = {};     // the places that it began with
  Key widest = NONE;  // of the lanes' limits

  // A lane that wants nothing takes no part.
  DEVICE Packet(const Tree &searched, const Span &span, const Position &at, int wanted)
      : tree(searched), cloud(span), query(at) {
#pragma unroll
    for (int i = 0; i < KEPT; i++)
      nearest[i] = i < KEPT - wanted ? 0 : NONE;
    const TreeNode box = node_of_wave(wanted ? TreeNode{at, 0, at, 0} : empty_node());
    low = box.low;
    high = box.high;
  }

  DEVICE Key own_limit() const { return nearest[KEPT - 1]; }

  DEVICE Key bound(TreeNode node) const {
    return distance_key(gap_between(node, low, high), node.lowest_row);
  }
  DEVICE Key limit() const { return widest; }
  DEVICE bool wants(TreeNode node) const {
    return wave_ballot(distance_key(gap_between(node, query, query), node.lowest_row) < own_limit());
  }

  DEVICE void insert(Key key) {
    bool goes_before = key < nearest[KEPT - 1];
#pragma unroll
    for (int i = KEPT - 1; i >= 0; i--) {
      const bool goes_further = i > 0 && key < nearest[max(i - 1, 0)];
      nearest[i] = goes_further ? nearest[max(i - 1, 0)] : goes_before ? key : nearest[i];
      goes_before = goes_further;
    }
  }

  DEVICE void visit(int first) {
    if (first < seen.begin || first >= seen.end)
      take_in(first);
  }

  // For the tree's own points: their leaf and the two beside it give every lane a close limit before the
  // walk.
  DEVICE void begin_around(int own) {
    seen = {own - WAVE, own + 2 * WAVE};
#pragma unroll 1
    for (int i = 0; i < 3; i++)
      if (const int first = own + (i == 2 ? -1 : i) * WAVE; first + WAVE > cloud.begin && first < cloud.end)
        take_in(first);
  }

  // The index has room for a whole last leaf.
  DEVICE void take_in(int first) {
    const TreePoint *points = points_of(tree) + first;
    const float reach = float_of_bits(leading(own_limit()));
    LaneMask marks = 0;
#pragma unroll 4
    for (int i = 0; i < WAVE; i++) {
      const TreePoint point = points[i];
      marks |= LaneMask(squared_length(point.at - query) <= reach) << i;
    }
    marks &= wave_ballot(first + lane_index() >= cloud.begin && first + lane_index() < cloud.end);
    for (; marks; marks &= marks - 1) {
      const TreePoint point = points[first_lane(marks)];
      insert(distance_key(point.at - query, point.row));
    }
    const int farthest = wave_max(leading(own_limit()));
    widest =
        u64(farthest) << 32 | u32(wave_max(leading(own_limit()) == farthest ? int(u32(own_limit())) : 0));
  }

  // From the farthest down. Shifting the keys keeps the loop rolled, and its addresses out of the walk's
  // registers.
  DEVICE void store(const SearchArgs &args, int query_row, bool has_searched) {
#pragma unroll 1
    for (int place = args.wanted - 1; place >= 0; place--) {
      store_nearest(args, cloud, query_row, place, has_searched ? own_limit() : NONE);
#pragma unroll
      for (int i = KEPT - 1; i > 0; i--)
        nearest[i] = nearest[i - 1];
    }
  }
};

// A packet that spans several clouds takes them in turn.
template <int KEPT> DEVICE void search_in_packets(const SearchArgs &args) {
  begin_search(args);
  const int place = int(global_thread_index(THREADS));
  const bool has_query = place < args.query_clouds.rows;
  const Query query = has_query ? query_at(args, place) : Query{};
  const int own_cloud = has_query ? cloud_of(args.query_clouds, place) : -1;
  for (LaneMask left = wave_ballot(has_query); left;) {
    const int number = int(wave_shuffle(u32(own_cloud), first_lane(left)));
    const bool is_own = number == own_cloud, searches = is_own && is_finite(query.at);
    left &= ~wave_ballot(is_own);
    Packet<KEPT> packet(args.tree, span_of(args.tree.clouds, number), query.at, searches ? args.wanted : 0);
    if (!args.queries)
      packet.begin_around(place - lane_index());
    if (packet.cloud.begin < packet.cloud.end)
      walk(args.tree, packet.cloud, packet);
    if (is_own)
      packet.store(args, query.row, searches);
  }
}

J3D_KERNEL(knn_packets_of_few, SearchArgs, THREADS, STACK_BYTES) { search_in_packets<FEW_NEAREST>(args); }
J3D_KERNEL(knn_packets_of_more, SearchArgs, THREADS, STACK_BYTES) { search_in_packets<MORE_NEAREST>(args); }
