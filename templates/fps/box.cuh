// Bounding boxes of points' heads.
#pragma once

#include "fps/cloud.cuh"

struct Box {
  Head low, high;

  static DEVICE Box empty() {
    const Real far = infinity();
    return {{{far, far, far}}, {{-far, -far, -far}}};
  }

  DEVICE void include(const Box &other) {
#pragma unroll
    for (int i = 0; i < 3; i++) {
      low.at[i] = nearer(low.at[i], other.low.at[i]);
      high.at[i] = -nearer(-high.at[i], -other.high.at[i]);
    }
  }

  // Rounding keeps order, so this is never more than the distance computed for a point of each box.
  DEVICE Real squared_gap(const Box &other) const {
    Head gap;
#pragma unroll
    for (int i = 0; i < 3; i++)
      gap.at[i] = nearer(nearer(Real(0), other.high.at[i] - low.at[i]), high.at[i] - other.low.at[i]);
    return squared_distance(gap, {});
  }

  DEVICE Real squared_gap(const Head &point) const { return squared_gap(Box{point, point}); }
};

DEVICE Box box_of_wave(Box own) {
  for (int step = 1; step < WAVE; step *= 2) {
    Box other;
#pragma unroll
    for (int i = 0; i < 3; i++) {
      other.low.at[i] = wave_shuffle(own.low.at[i], lane_index() ^ step);
      other.high.at[i] = wave_shuffle(own.high.at[i], lane_index() ^ step);
    }
    own.include(other);
  }
  return own;
}
