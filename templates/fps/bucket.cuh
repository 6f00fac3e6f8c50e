// A wave's bucket of nearby points, and the summary of it that other waves read.
#pragma once

#include "fps/box.cuh"

struct alignas(16) Summary {
  Point top; // the farthest point
  Box box;
  Real second; // the next greatest distance
  int index;

  DEVICE Claim claim() const { return {order_of(top.distance), index}; }

  // Whether `sample` might lower a point here that has a better claim than its own.
  DEVICE bool objects_to(const Cloud &cloud, const Sample &sample, const Claim &its) const {
    const bool lowers_top = cloud.lowered(top, index, sample) < top.distance;
    const bool may_lower_others =
        (order_of(second) >= its.distance) & (box.squared_gap(sample.head) < second);
    return claim().beats(its) & (lowers_top | may_lower_others);
  }
};

struct Bucket {
  const Cloud &cloud;
  Point *points;   // in shared memory if they fit
  const u32 *rows; // likewise
  int count;
  Summary &summary;   // in shared memory
  int top_place = -1; // in the lane that has it

  DEVICE int index_at(int place) const { return int(rows[place]) - cloud.rows.first; }

  // Fills the bucket with `count` rows from `order`, as they are after the first sample. Returns their box.
  DEVICE Box load(const u32 *order, u32 *row_copies, const Sample &start) {
    Box box = Box::empty();
#pragma unroll 4
    for (int place = lane_index(); place < count; place += WAVE) {
      const u32 row = order[place];
      const int index = int(row) - cloud.rows.first;
      Point point = cloud.unvisited(index);
      if (point.distance > 0)
        box.include({point.head, point.head});
      point.distance = index == start.index ? RETIRED : cloud.lowered(point, index, start);
      points[place] = point;
      if (row_copies)
        row_copies[place] = row;
    }
    box = box_of_wave(box);
    if (lane_index() == 0)
      summary.box = box;
    apply(nullptr, 0);
    return box;
  }

  DEVICE void retire_top() {
    if (top_place >= 0)
      points[top_place].distance = RETIRED;
  }

  // Lowers the distances by the samples that `chosen` has bits for, and renews the summary.
  DEVICE void apply(const Sample *samples, LaneMask chosen) {
    Claim best = no_claim();
    Bits second = best.distance;
    int best_place = 0;
#pragma unroll 2
    for (int place = lane_index(); place < count; place += WAVE) {
      Point point = points[place];
      const int index = index_at(place);
      const Real before = point.distance;
      for (LaneMask left = chosen; left; left &= left - 1)
        point.distance = cloud.lowered(point, index, samples[first_lane(left)]);
      if (point.distance != before)
        points[place].distance = point.distance;
      const Claim claim = {order_of(point.distance), index};
      second = max(second, min(claim.distance, best.distance));
      if (claim.beats(best)) {
        best = claim;
        best_place = place;
      }
    }
    const Claim top = best_in_wave(best);
    const bool has_top = count ? best.index == top.index : lane_index() == 0;
    second = wave_max(has_top ? second : best.distance);
    top_place = has_top && count ? best_place : -1;
    if (has_top) {
      summary.top = count ? points[best_place] : Point{{}, RETIRED};
      summary.second = distance_of(second);
      summary.index = top.index;
    }
    sync_wave();
  }
};
