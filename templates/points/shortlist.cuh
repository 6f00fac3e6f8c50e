// The smallest keys that a wave has been offered, one a lane in ascending order. Keys are distinct but for
// NONE.
#pragma once

// How many keys must be about to enter for one sorting network to be cheaper than inserting each.
J3D_CHOICE(MERGE_FROM, 5, 3, 8);

#include "points/walk.cuh"

// Sorts each run of RUN lanes that is bitonic.
template <int RUN, typename Key> DEVICE Key sort_bitonic(Key key, bool ascends) {
#pragma unroll
  for (int step = RUN / 2; step; step /= 2) {
    const Key other = wave_shuffle(key, lane_index() ^ step);
    const bool keeps_less = !(lane_index() & step) == ascends;
    key = (other < key) == keeps_less ? other : key;
  }
  return key;
}

// Runs of RUN lanes descend and ascend by turns, so the whole wave descends.
template <int RUN, typename Key> DEVICE Key sort_runs(Key key) {
  if constexpr (RUN > 2)
    key = sort_runs<RUN / 2>(key);
  return sort_bitonic<RUN>(key, lane_index() & RUN);
}

template <typename Key, Key NONE> struct Shortlist {
  int wanted; // up to WAVE
  Key own = NONE;
  Key limit = NONE; // the last that is wanted, which a key must be below to enter

  // Each lane offers one key.
  DEVICE void offer(Key key) {
    if (wanted >= MERGE_FROM && popcount(wave_ballot(key < limit)) >= MERGE_FROM) {
      own = sort_bitonic<WAVE>(min(own, sort_runs<WAVE>(key)), true);
      limit = wave_shuffle(own, wanted - 1);
      return;
    }
    for (int lane; (lane = least_lane(key, limit)) >= 0;) {
      insert(wave_shuffle(key, lane));
      key = lane == lane_index() ? NONE : key;
    }
  }

  DEVICE void insert(Key key) {
    const Key before = wave_shuffle(own, max(lane_index() - 1, 0));
    own = own < key ? own : lane_index() > 0 && key < before ? before : key;
    limit = wave_shuffle(own, wanted - 1);
  }
};
