// Streaks: neighbouring lanes of a wave that hold the same key.
#pragma once

struct Streak {
  int first_lane;
  int lanes_before; // in the streak, before this one
  bool ends_here;
};

DEVICE int highest_lane(LaneMask lanes) {
#pragma unroll
  for (int distance = 1; distance < WAVE; distance *= 2)
    lanes |= lanes >> distance;
  return popcount(lanes) - 1;
}

// Every lane of the wave must take part.
template <typename Key> DEVICE Streak find_streak(Key key) {
  const int lane = lane_index();
  const Key key_below = wave_shuffle(key, max(lane - 1, 0));
  const LaneMask starts = wave_ballot(lane == 0 || key != key_below);
  const int first_lane = highest_lane(starts & (lanes_below() << 1 | 1));
  return {first_lane, lane - first_lane, lane == WAVE - 1 || (starts >> lane & 2)};
}
