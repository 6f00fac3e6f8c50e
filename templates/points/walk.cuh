// A wave's walk through the tree of tree.h, depth first, in search of the points with the smallest keys. At a
// node each lane bounds the keys below one child, and the wave enters the children in order of those bounds,
// for as long as one could hold a key that is wanted. A seeker has:
//
//   Key, NONE     the type of the keys, and one that is never wanted
//   bound(node)   at most the key of any point below the node
//   limit()       the same in every lane: no key from here on is wanted
//   wants(node)   the same in every lane: a closer look at the node that is about to be entered
//   visit(first)  takes in the WAVE points from that place
#pragma once

J3D_CHOICE(THREADS, 128, 64, 256);

#include "points/tree.cuh"

J3D_CONST(STACK_BYTES, 4 * THREADS * 8);
constexpr int WAVE_BITS = WAVE == 64 ? 6 : 5;

// Orders points by distance and then by row. Those that are infinitely far, or NaN, have at least
// NO_DISTANCE.
DEVICE u64 distance_key(const Position &step, int row) {
  return u64(bits_of(squared_length(step))) << 32 | u32(row);
}
constexpr u64 NO_DISTANCE = u64(INFINITY_BITS) << 32;

// The part of a key that decides its turn, which is below 2^31.
DEVICE int leading(u32 key) { return int(key); }
DEVICE int leading(u64 key) { return int(key >> 32); }

// A lane with the least leading part among the keys below `limit`, or -1.
template <typename Key> DEVICE int least_lane(Key key, Key limit) {
  if (!wave_ballot(key < limit))
    return -1;
  const int turn = key < limit ? leading(key) : 0x7fffffff;
  return first_lane(wave_ballot(turn == wave_min(turn)));
}

// Rounding keeps order, so along no axis is this more than the step computed from a place in the box to a
// point of the node.
DEVICE Position gap_between(const TreeNode &node, const Position &low, const Position &high) {
  const Position below = node.low - high, above = low - node.high;
  return {max_number(max_number(below.x, above.x), 0), max_number(max_number(below.y, above.y), 0),
          max_number(max_number(below.z, above.z), 0)};
}

// The cloud is not empty.
template <typename Seeker> DEVICE void walk(const Tree &tree, const Span &cloud, Seeker &seeker) {
  using Key = typename Seeker::Key;
  auto &stack = shared_memory<Key[TREE_LEVELS - 1][THREADS], STACK_BYTES>(); // the bounds of the levels above
  // At this level the whole cloud is among siblings, of which `first` is the first.
  const int top = highest_bit(u32(cloud.begin ^ (cloud.end - 1)) | WAVE) / WAVE_BITS - 1;
  int level = top, first = cloud.begin >> (top + 1) * WAVE_BITS & -WAVE;
  const auto own_bound = [&] {
    const int number = first + lane_index(), shift = (level + 1) * WAVE_BITS;
    if (number < cloud.begin >> shift || number > (cloud.end - 1) >> shift)
      return Key(Seeker::NONE);
    return seeker.bound(nodes_of(tree, level)[number]);
  };
  for (Key bound = own_bound();;) {
    const int lane = least_lane(bound, seeker.limit());
    if (lane < 0) {
      if (level == top)
        return;
      bound = stack[level++][thread_index()];
      first = first >> WAVE_BITS & -WAVE;
      continue;
    }
    bound = lane == lane_index() ? Seeker::NONE : bound;
    if (!seeker.wants(nodes_of(tree, level)[first + lane]))
      continue;
    if (level == 0) {
      seeker.visit((first + lane) * WAVE);
      continue;
    }
    stack[--level][thread_index()] = bound;
    first = (first + lane) * WAVE;
    bound = own_bound();
  }
}
