// What segments leave for each other, in planes of a float for each pixel of the bin, patch by patch.
#pragma once

#include "splat/segments.cuh"
#include "splat/walk.cuh"

using LaneValues = Run<float, PIXELS>;

constexpr i64 PLANE_LANES = i64(PATCHES) * WAVE;
constexpr int SUM_PLANES = COLOURS + CHANNELS - SLICE_COLOURS;

DEVICE LaneValues &in_plane(float *planes, u32 plane, const Patch &patch) {
  return reinterpret_cast<LaneValues *>(planes)[(plane * PATCHES + patch.index) * WAVE + lane_index()];
}

// Calls visit(channel, sums) for the channels that this wave has a part in. The planes do not depend on the
// slices, which may differ in the backward pass.
template <typename Visit>
DEVICE void visit_sums(const SplatArgs &args, const Patch &patch, u32 segment, Visit visit) {
#pragma unroll
  for (int channel = 0; channel < CHANNELS; channel++) {
    const int plane = channel < SLICE_COLOURS ? patch.colour_of(channel) : COLOURS + channel - SLICE_COLOURS;
    if (channel < SLICE_COLOURS ? plane >= 0 : patch.slice == 0)
      visit(channel, in_plane(args.state.segment_sums, segment * SUM_PLANES + plane, patch));
  }
}

// Adds to each of a bin's segments the sums of the farther ones.
DEVICE void total_sums(const SplatArgs &args, const Patch &patch) {
  constexpr int IN_FLIGHT = 16 / PIXELS;
  const Segments segments = Segments::unpacked(args.state.siblings[patch.place]);
  visit_sums(args, patch, segments.first, [&](int, LaneValues &nearest) {
    constexpr i64 STEP = SUM_PLANES * PLANE_LANES;
    LaneValues total = {};
#pragma unroll 1
    for (int last = int(segments.end - segments.first) - 1; last >= 0; last -= IN_FLIGHT) {
      LaneValues *const farthest = &nearest + last * STEP;
      LaneValues own[IN_FLIGHT];
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; k++)
        own[k] = k <= last ? farthest[-k * STEP] : LaneValues{};
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; k++) {
#pragma unroll
        for (int i = 0; i < PIXELS; i++)
          total.at[i] += own[k].at[i];
        if (k <= last)
          farthest[-k * STEP] = total;
      }
    }
  });
}

// The planes of light start as zeros, so a value is its own news.
DEVICE void publish_light(const SplatArgs &args, const Patch &patch, const LaneValues &let_through) {
  constexpr float LEAST = 1e-30f;
#pragma unroll
  for (int i = 0; i < PIXELS; i++)
    atomic_store(&in_plane(args.state.segment_light, patch.place, patch).at[i],
                 max_number(let_through.at[i], LEAST));
}

// Waits until these have published theirs.
DEVICE LaneValues light_past(const SplatArgs &args, const Patch &patch, Segments segments) {
  constexpr int IN_FLIGHT = 16 / PIXELS;
  LaneValues light;
#pragma unroll
  for (float &each : light.at)
    each = 1;
  while (segments.first < segments.end) {
    LaneValues dimmed = light;
    LaneValues *const nearest = &in_plane(args.state.segment_light, segments.first, patch);
    bool is_missing = false;
#pragma unroll
    for (int k = 0; k < IN_FLIGHT * PIXELS; k++) {
      const float share = u32(k / PIXELS) < segments.end - segments.first
                              ? atomic_load(&nearest[k / PIXELS * PLANE_LANES].at[k % PIXELS])
                              : 1;
      is_missing |= share == 0;
      dimmed.at[k % PIXELS] *= share;
    }
    if (wave_ballot(is_missing))
      nap();
    else
      light = dimmed, segments.first += IN_FLIGHT;
  }
  return light;
}
