// Farthest point sampling, one block a cloud. Thread t owns points t, t + THREADS, and so on: the first
// POINTS of them stay in registers, and the rest stream from memory for every sample. Each sample costs one
// pass over the thread's points, one barrier, and a reduction over the waves that every wave repeats for
// itself.
J3D_CHOICE(THREADS, 256, 64, 128, 512, 1024);
J3D_CHOICE(POINTS, 4, 1, 2, 8, 16, 32);
J3D_REQUIRE(THREADS * (4 * POINTS + 24) <= 65536, "the points do not fit in registers");

#include "common/fault.cuh"
#include "fps/fps.h"

J3D_CONST(WAVES, THREADS / WAVE);
J3D_CONST(SHARED_BYTES, 2 * WAVES * 8);

// Distances compare by their bits, as signed integers. In that order these two marks come below zero, RETIRED
// lowest, and min_number never replaces them.
constexpr float NOT_FINITE = -2, RETIRED = -1;
constexpr int LOWEST = -0x7fffffff - 1, NO_INDEX = 0x7fffffff;

struct Point {
  float x, y, z;
};

struct alignas(8) Candidate {
  int distance_bits = LOWEST, index = NO_INDEX;

  // Offer points in rising order, so that the lowest index keeps a tie.
  DEVICE void offer(float distance, int point) {
    if (int(bits_of(distance)) > distance_bits)
      *this = {int(bits_of(distance)), point};
  }
};

DEVICE Candidate best_in_wave(Candidate own) {
  const int farthest = wave_max(own.distance_bits);
  return {farthest, wave_min(own.distance_bits == farthest ? own.index : NO_INDEX)};
}

DEVICE Candidate best_in_block(Candidate own, Candidate (&slots)[WAVES]) {
  const Candidate best = best_in_wave(own);
  if constexpr (WAVES == 1)
    return best;
  if (lane_index() == 0)
    slots[wave_index()] = best;
  sync_block();
  return best_in_wave(slots[lane_index() % WAVES]);
}

DEVICE float first_distance(Point point) {
  constexpr u32 INFINITY_BITS = 0x7f800000;
  const auto finite = [](float value) { return (bits_of(value) & INFINITY_BITS) != INFINITY_BITS; };
  return finite(point.x) && finite(point.y) && finite(point.z) ? float_of_bits(INFINITY_BITS) : NOT_FINITE;
}

DEVICE float squared_distance(Point a, Point b) {
  const float dx = a.x - b.x, dy = a.y - b.y, dz = a.z - b.z;
  return unfused_add(unfused_add(unfused_multiply(dx, dx), unfused_multiply(dy, dy)),
                     unfused_multiply(dz, dz));
}

J3D_KERNEL(fps_block, FpsArgs, THREADS, SHARED_BYTES) {
  auto &slots = shared_memory<Candidate[2][WAVES], SHARED_BYTES>(); // two sets save a second barrier
  const int thread = thread_index(), count = rows_in_use(args.device_count, args.capacity);
  const int samples = min(args.samples, count);
  const float *cloud = args.points + i64(block_index()) * args.capacity * args.point_stride;
  float *streamed_distances = args.distances + i64(block_index()) * args.capacity;
  int *indices = args.indices + block_index() * args.indices_stride;
  const auto point_at = [&](int index) {
    const float *xyz = cloud + i64(index) * args.point_stride;
    return Point{xyz[0], xyz[1], xyz[2]};
  };

  if (thread == 0) {
    check_row_count(args.fault, args.device_count, args.capacity);
    if (samples < args.samples)
      record_fault(args.fault, {FAULT_TOO_FEW, 0, 0, count, args.samples});
  }
  for (int sample = samples + thread; sample < args.samples; sample += THREADS)
    indices[sample] = -1;

  Point points[POINTS];
  float distances[POINTS];
#pragma unroll
  for (int i = 0; i < POINTS; i++) {
    const bool present = i * THREADS + thread < count;
    points[i] = present ? point_at(i * THREADS + thread) : Point{};
    distances[i] = present ? first_distance(points[i]) : RETIRED;
  }
  for (int index = POINTS * THREADS + thread; index < count; index += THREADS)
    streamed_distances[index] = first_distance(point_at(index));

  for (int sample = 0, chosen = 0; sample < samples; sample++) {
    if (thread == 0)
      indices[sample] = chosen;
    const Point newest = point_at(chosen);
    Candidate own;
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
      const int index = i * THREADS + thread;
      distances[i] =
          min_number(index == chosen ? RETIRED : distances[i], squared_distance(points[i], newest));
      own.offer(distances[i], index);
    }
#pragma unroll 4
    for (int index = POINTS * THREADS + thread; index < count; index += THREADS) {
      const float old = streamed_distances[index];
      const float distance =
          index == chosen ? RETIRED : min_number(old, squared_distance(point_at(index), newest));
      if (distance != old)
        streamed_distances[index] = distance;
      own.offer(distance, index);
    }
    chosen = best_in_block(own, slots[sample % 2]).index;
  }
}
