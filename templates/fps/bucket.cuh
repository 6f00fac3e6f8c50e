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
    const bool reaches_others = box.squared_gap(sample.head) < second;
    return claim().beats(its) && (lowers_top || (reaches_others && order_of(second) >= its.distance));
  }
};

// Where the curve leaves the cloud and comes back, a bucket's box can span it all. So a bucket is also cut
// into parts at its longest steps, and a sample must reach one of their boxes to be applied.
constexpr int PARTS = 4;
// Points that a lane updates together. The largest block has registers for only two.
constexpr int BATCH = POINTS < 4 ? POINTS : THREADS == 1024 ? 2 : POINTS % 3 ? 4 : 3;

enum Leftover : unsigned char { TAKEN, AT_NO_DISTANCE, WITH_NO_PLACE };

// A wave's own shared memory.
struct Desk {
  Box parts[PARTS];
  Sample reaching[WAVE];
};

struct Bucket {
  const Cloud &cloud;
  Point *points;   // in shared memory if they fit
  const u32 *rows; // likewise
  int count;
  Summary &summary; // in shared memory
  Desk &desk;
  int reaching = 0;   // samples that wait on the desk
  int top_place = -1; // in the lane that has it

  DEVICE int index_at(int place) const { return int(rows[place]) - cloud.rows.first; }

  DEVICE Point point_or_none(int place) const {
    Point point = {{}, RETIRED};
    if (place < count)
      point = points[place];
    return point;
  }

  // Fills the bucket with `count` rows from `order`, as they are after the first sample.
  DEVICE void load(const u32 *order, u32 *row_copies, const Sample &start) {
#pragma unroll 4
    for (int place = lane_index(); place < count; place += WAVE) {
      const u32 row = order[place];
      const int index = int(row) - cloud.rows.first;
      Point point = cloud.unvisited(index);
      point.distance = index == start.index ? RETIRED : cloud.lowered(point, index, start);
      points[place] = point;
      if (row_copies)
        row_copies[place] = row;
    }
    sync_wave();
    find_boxes();
    apply();
  }

  // In PARTS - 1 lanes, a place where a part begins; in the others, `count`.
  DEVICE int find_cuts() const {
    Claim longest = {0, count};
#pragma unroll 2
    for (int place = 1 + lane_index(); place < count; place += WAVE)
      if (const Claim step = {order_of(squared_distance(points[place - 1].head, points[place].head)), place};
          step.beats(longest))
        longest = step;
    int cut = count;
    for (int i = 1; i < PARTS; i++)
      if (best_in_wave(longest).index == longest.index) {
        cut = min(cut, longest.index);
        longest = {0, count};
      }
    return cut;
  }

  DEVICE void find_boxes() const {
    const int cut = find_cuts();
    Box whole = Box::empty();
    for (int part = 0, begin = 0; part < PARTS; part++) {
      const int end = wave_min(cut > begin ? cut : count);
      Box box = Box::empty();
#pragma unroll 2
      for (int place = begin + lane_index(); place < end; place += WAVE)
        if (const Point point = points[place]; point.distance > 0)
          box.include({point.head, point.head});
      box = box_of_wave(box);
      whole.include(box);
      if (lane_index() == 0)
        desk.parts[part] = box;
      begin = end;
    }
    if (lane_index() == 0)
      summary.box = whole;
  }

  // Each lane offers a sample. Those that may lower a point here are applied, now or by the next `apply`.
  DEVICE void offer(const Sample &sample, bool is_present) {
    const Real reach = summary.top.distance;
    if (!wave_ballot(is_present && summary.box.squared_gap(sample.head) < reach))
      return;
    bool reaches = false;
#pragma unroll
    for (const Box &part : desk.parts)
      reaches |= is_present & (part.squared_gap(sample.head) < reach);
    const LaneMask lanes = wave_ballot(reaches);
    if (reaching + popcount(lanes) > WAVE)
      apply();
    if (reaches)
      desk.reaching[reaching + popcount(lanes & lanes_below())] = sample;
    reaching += popcount(lanes);
  }

  // Once no point is at any distance.
  DEVICE void report(Leftover *by_index) const {
#pragma unroll 1
    for (int place = lane_index(); place < count; place += WAVE) {
      const Real distance = points[place].distance;
      by_index[index_at(place)] = distance == RETIRED      ? TAKEN
                                  : distance == NOT_FINITE ? WITH_NO_PLACE
                                                           : AT_NO_DISTANCE;
    }
  }

  DEVICE void retire_top() {
    if (top_place >= 0)
      points[top_place].distance = RETIRED;
  }

  // Lowers the distances by the samples on the desk, and renews the summary.
  DEVICE void apply() {
    sync_wave();
    Claim best = no_claim();
    Bits second = best.distance;
    int best_place = 0;
#pragma unroll 1
    for (int first = lane_index(); first < count; first += BATCH * WAVE) {
      Point batch[BATCH];
      int indices[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        const int place = first + i * WAVE;
        batch[i] = point_or_none(place);
        indices[i] = place < count ? index_at(place) : NO_INDEX;
      }
#pragma unroll 1
      for (int j = 0; j < reaching; j++) {
        const Sample sample = desk.reaching[j];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
          batch[i].distance = cloud.lowered(batch[i], indices[i], sample);
      }
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        const int place = first + i * WAVE;
        const Claim claim = {order_of(batch[i].distance), indices[i]};
        if (place < count)
          points[place].distance = batch[i].distance;
        second = max(second, min(claim.distance, best.distance));
        best_place = claim.beats(best) ? place : best_place;
        best = claim.beats(best) ? claim : best;
      }
    }
    reaching = 0;
    const Claim top = best_in_wave(best);
    const bool has_top = count ? best.index == top.index : lane_index() == 0;
    second = wave_max(has_top ? second : best.distance);
    top_place = has_top && count ? best_place : -1;
    if (has_top) {
      summary.top = point_or_none(best_place);
      summary.second = distance_of(second);
      summary.index = top.index;
    }
    sync_wave();
  }
};
