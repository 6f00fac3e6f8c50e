// What segments leave for each other, in planes of a float for each pixel of the bin, patch by patch.
#pragma once

#include "splat/segments.cuh"
#include "splat/walk.cuh"

using LaneValues = Run<float, PIXELS>;

DEVICE LaneValues &in_plane(float *planes, u32 plane, const Patch &patch) {
  return reinterpret_cast<LaneValues *>(planes)[(plane * PATCHES + patch.index) * WAVE + lane_index()];
}

// Calls visit(channel, sums) for the channels that this wave has a part in. The planes do not depend on the
// slices, which may differ in the backward pass.
template <typename Visit>
DEVICE void visit_sums(const SplatArgs &args, const Patch &patch, u32 segment, Visit visit) {
  constexpr int OTHERS = CHANNELS - SLICE_COLOURS;
#pragma unroll
  for (int channel = 0; channel < CHANNELS; channel++) {
    const int plane = channel < SLICE_COLOURS ? patch.colour_of(channel) : COLOURS + channel - SLICE_COLOURS;
    if (channel < SLICE_COLOURS ? plane >= 0 : patch.slice == 0)
      visit(channel, in_plane(args.state.segment_sums, segment * (COLOURS + OTHERS) + plane, patch));
  }
}

// Calls add(pixel, channel, sum) for each of the segments.
template <typename Add>
DEVICE void add_sums(const SplatArgs &args, const Patch &patch, Segments segments, Add add) {
#pragma unroll 1 // more loads in flight would cost the blending of all other bins registers
  for (u32 segment = segments.first; segment < segments.end; segment++)
    visit_sums(args, patch, segment, [&](int channel, LaneValues sums) {
#pragma unroll
      for (int i = 0; i < PIXELS; i++)
        add(i, channel, sums.at[i]);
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
    bool is_missing = false;
#pragma unroll
    for (int k = 0; k < IN_FLIGHT * PIXELS; k++) {
      const u32 segment = segments.first + k / PIXELS;
      const float share =
          segment < segments.end
              ? atomic_load(&in_plane(args.state.segment_light, segment, patch).at[k % PIXELS])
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
