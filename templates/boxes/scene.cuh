// Finding the boxes that hold a point. No product is fused, so that the CPU's path finds the same ones.
#pragma once

#include "boxes/box.cuh"
#include "boxes/scene.h"
#include "points/clouds.cuh"

struct Point {
  f32 x, y, z;
};

DEVICE Point point_at(const BoxScene &scene, i64 row) {
  const f32 *values = row_of<f32>(scene.points, row);
  return {values[0], values[1], values[2]};
}

struct alignas(16) Frame {
  Point centre, half_size; // the second with the margin
  Direction direction;
};

DEVICE Frame frame_of(const BoxScene &scene, const f32 *box) {
  return {{box[0], box[1], scene.z_is_bottom ? box[2] + box[5] / 2 : box[2]},
          {box[3] / 2 + scene.margin, box[4] / 2 + scene.margin, box[5] / 2},
          direction_of(box[6])};
}

DEVICE Point seen_from(const Frame &frame, Point point) {
  const f32 x = point.x - frame.centre.x, y = point.y - frame.centre.y;
  const auto [cosine, sine] = frame.direction;
  return {unfused_add(unfused_multiply(x, cosine), unfused_multiply(y, sine)),
          unfused_add(unfused_multiply(y, cosine), -unfused_multiply(x, sine)), point.z - frame.centre.z};
}

DEVICE bool holds(const Frame &frame, Point local) {
  return (magnitude(local.x) < frame.half_size.x) && (magnitude(local.y) < frame.half_size.y) &&
         (magnitude(local.z) <= frame.half_size.z);
}

// ---- Samples ----

// The functions below are safe with any offsets.
template <int THREADS> DEVICE void check_offsets(const BoxScene &scene) {
  check_offsets<THREADS>(scene.fault, IN_OFFSETS, {scene.offsets, scene.batch, scene.rows, 0});
}

DEVICE int first_row_of(const BoxScene &scene, int sample) {
  return scene.offsets ? rows_in_use(scene.offsets + sample, scene.rows)
                       : sample * (scene.rows / scene.batch);
}

// -1 for a row of no sample.
DEVICE int sample_of(const BoxScene &scene, i64 row) {
  if (row >= scene.rows)
    return -1;
  if (!scene.offsets)
    return int(row) / (scene.rows / scene.batch);
  int low = -1;
  for (int high = scene.batch + 1; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    (scene.offsets[middle] <= row ? low : high) = middle;
  }
  return low < scene.batch ? low : -1;
}

// ---- From points to boxes ----

struct Interval {
  f32 low, high;
};

// Of the lanes' values but NaN.
DEVICE Interval wave_interval(f32 value) {
  Interval all = {value, value};
#pragma unroll
  for (int distance = WAVE / 2; distance; distance /= 2)
    all = {min_number(all.low, wave_shuffle(all.low, lane_index() ^ distance)),
           max_number(all.high, wave_shuffle(all.high, lane_index() ^ distance))};
  return all;
}

DEVICE bool is_near(Interval interval, f32 centre, f32 reach) {
  return interval.low - centre <= reach && centre - interval.high <= reach;
}

// Calls visit(box, row of the box, the point in its frame) for each box that holds the lane's point, in
// order. A scan's neighbouring rows lie close together, so the wave first tests a box a lane against the
// bounds of all its points, and then each point against the few boxes that are left. `frames` is the block's
// shared memory.
template <typename Visit>
DEVICE void for_each_box_holding(const BoxScene &scene, i64 row, Frame *frames, Visit visit) {
  const int own_sample = sample_of(scene, row);
  const Point point =
      own_sample >= 0 ? point_at(scene, row) : Point{not_a_number(), not_a_number(), not_a_number()};
  const Interval xs = wave_interval(point.x), ys = wave_interval(point.y);
  frames += thread_index() - lane_index();

  for (LaneMask waiting = wave_ballot(own_sample >= 0); waiting;) {
    const int sample = int(wave_shuffle(u32(own_sample), first_lane(waiting)));
    const i64 first_box = i64(sample) * scene.box_count;
    waiting &= ~wave_ballot(own_sample == sample);
    for (int first = 0; first < scene.box_count; first += WAVE) {
      const f32 *box = row_of<f32>(scene.boxes, first_box + min(first + lane_index(), scene.box_count - 1));
      const f32 reach = 1.001f * ((box[3] / 2 + scene.margin) + (box[4] / 2 + scene.margin));
      const bool may_hold =
          is_near(xs, box[0], reach) && is_near(ys, box[1], reach) && first + lane_index() < scene.box_count;
      if (may_hold)
        frames[lane_index()] = frame_of(scene, box);
      sync_wave();
      for (LaneMask left = wave_ballot(may_hold); left; left &= left - 1) {
        const int lane = first_lane(left);
        const Frame frame = frames[lane];
        const Point local = seen_from(frame, point);
        if (own_sample == sample && holds(frame, local))
          visit(first + lane, first_box + first + lane, local);
      }
      sync_wave();
    }
  }
}
