// Blends the splats into the images. A wave takes a patch, and stops when all of its pixels are opaque. For a
// backward pass it notes where each pixel ended. The segments of long bins are blended first, by a kernel of
// their own.
J3D_CHOICE(FAST, 0, 1);
J3D_CHOICE(BACKWARD, 0, 1);
J3D_REQUIRE(!FAST || !BACKWARD, "fast blending has no backward pass");

#include "splat/channels.cuh"

J3D_CONST(SLICES, ceil_div(COLOURS, 32));

#include "splat/segment_planes.cuh"

J3D_CONST(SHARED_BYTES, WAVES * WALK_BYTES);
J3D_CONST(SEGMENT_THREADS, CHANNELS > 8 ? THREADS : 256);
J3D_CONST(SEGMENT_BYTES, SEGMENT_THREADS / WAVE * WALK_BYTES);
static_assert(SLICES == ceil_div<int>(COLOURS, SPLAT_SLICE_COLOURS));

// Splats between looks at whether the patch is finished. A segment's wave has fewer registers to spare.
constexpr int BIN_RUN = CHANNELS > 8 ? 4 : 8, SEGMENT_RUN = 4;

// Weights are summed in units of max_alpha, so that one instruction both scales and limits an alpha.
struct ExactPixel {
  static constexpr float CLEAR = 1, FINISHED = 1e-4f;

  float transmittance; // keeps falling once the pixel has ended, so that nothing else need remember that
  float sums[CHANNELS] = {};
  SplatPixelEnd end = {transmittance, 0};
  float passed_in_batch = 0; // as a float, counting takes one instruction

  static DEVICE float weight_unit(const SplatArgs &args) { return args.max_alpha; }

  DEVICE void blend(const SplatArgs &args, const Staged &splat, float alpha) {
    const float weight = saturated(alpha * (ALPHA_UNIT * args.inverse_max_alpha)) * transmittance;
    transmittance = multiply_add(-args.max_alpha, weight, transmittance);
    const bool is_open = transmittance >= FINISHED;
#pragma unroll
    for (int channel = 0; channel < CHANNELS; channel++)
      multiply_add_if(is_open, weight, splat.channels[channel], sums[channel]);
    if constexpr (BACKWARD) {
      end.transmittance = is_open ? transmittance : end.transmittance;
      multiply_add_if(is_open, 1, 1, passed_in_batch);
    }
  }
};

// Alpha is limited only by an opacity of 1, and the pixel ends only with its patch, which ends early.
struct FastPixel {
  static constexpr float CLEAR = ALPHA_UNIT, FINISHED = CLEAR / 512;

  float transmittance; // times ALPHA_UNIT
  float sums[CHANNELS] = {};

  static DEVICE float weight_unit(const SplatArgs &) { return 1; }

  DEVICE void blend(const SplatArgs &, const Staged &splat, float alpha) {
    const float weight = alpha * transmittance;
    transmittance = multiply_add(-ALPHA_UNIT, weight, transmittance);
#pragma unroll
    for (int channel = 0; channel < CHANNELS; channel++)
      sums[channel] = multiply_add(weight, splat.channels[channel], sums[channel]);
  }
};

template <typename Pixel> DEVICE bool is_finished(const Pixel (&pixels)[PIXELS]) {
  bool is_open = false;
#pragma unroll
  for (const Pixel &pixel : pixels)
    is_open |= pixel.transmittance >= Pixel::FINISHED;
  return !wave_ballot(is_open);
}

template <typename Pixel>
DEVICE void note_ends(const SplatArgs &args, const Patch &patch, SplatPatchEnd end,
                      const Pixel (&pixels)[PIXELS]) {
  if constexpr (BACKWARD) {
    if (patch.slice > 0)
      return;
    PixelEnds ends;
#pragma unroll
    for (int i = 0; i < PIXELS; i++) // a pixel that stayed open has passed the batch's padding too
      ends.at[i] = {pixels[i].end.transmittance, min(pixels[i].end.passed, end.found)};
    patch.pixel_ends(args) = ends;
    if (lane_index() == 0)
      patch.end(args) = end;
  }
}

template <int RUN, typename Pixel>
DEVICE SplatPatchEnd blend_splats(const SplatArgs &args, const Patch &patch, WalkShared &shared,
                                  Pixel (&pixels)[PIXELS]) {
  const float x = float(patch.x), y = float(patch.y);
  Walk<NEAR_TO_FAR> walk(args, patch, shared, int(patch.bin.count), 0, FAST ? 0 : MOST_LOG_OPACITY);
  bool is_open = !is_finished(pixels);
  for (int count; is_open && (count = walk.stage_next());) {
    const Pack *run = shared.packs;
#pragma unroll 1
    do {
#pragma unroll
      for (int j = 0; j < RUN / PACK; j++) {
        const Pack pack = *run++;
#pragma unroll
        for (const Staged &splat : pack.at) {
          const Alphas alphas(splat, x, y);
#pragma unroll
          for (int i = 0; i < PIXELS; i++)
            pixels[i].blend(args, splat, alphas.at[i]);
        }
      }
      is_open = !is_finished(pixels);
    } while (is_open & ((count -= RUN) > 0));
    if constexpr (BACKWARD)
#pragma unroll
      for (Pixel &pixel : pixels)
        pixel.end.passed += int(pixel.passed_in_batch), pixel.passed_in_batch = 0;
  }
  return walk.end();
}

template <typename Pixel>
DEVICE void light_up(const SplatArgs &args, const Patch &patch, Pixel &pixel, int i, float light) {
  pixel = {patch.has_pixel(args, i) ? light * Pixel::CLEAR : 0};
}

template <typename Pixel> DEVICE void blend_patch(const SplatArgs &args, WalkShared &shared) {
  const Patch patch(args, args.segment_capacity, block_index());
  Pixel pixels[PIXELS] = {};
#pragma unroll
  for (int i = 0; i < PIXELS; i++)
    light_up(args, patch, pixels[i], i, 1);
  if (patch.bin.count)
    note_ends(args, patch, blend_splats<BIN_RUN>(args, patch, shared, pixels), pixels);
  else if (patch.bin.first)
    visit_sums(args, patch, Segments::unpacked(patch.bin.first).first, [&](int channel, LaneValues total) {
#pragma unroll
      for (int i = 0; i < PIXELS; i++)
        pixels[i].sums[channel] = total.at[i];
    });
  patch.visit_channels(args.images, [&](int channel, float *place, int step) {
    const float background = patch.background(channel);
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
      if (patch.has_pixel(args, i))
        place[i64(i) * step] = background + Pixel::weight_unit(args) * pixels[i].sums[channel];
  });
}

// Tells the farther segments how much light this one lets through.
template <typename Pixel>
DEVICE void shade_segment(const SplatArgs &args, const Patch &patch, WalkShared &shared) {
  Pixel pixels[PIXELS] = {};
#pragma unroll
  for (int i = 0; i < PIXELS; i++)
    light_up(args, patch, pixels[i], i, 1);
  blend_splats<SEGMENT_RUN>(args, patch, shared, pixels);
  LaneValues let_through;
#pragma unroll
  for (int i = 0; i < PIXELS; i++)
    let_through.at[i] = patch.has_pixel(args, i) ? pixels[i].transmittance / Pixel::CLEAR : 1;
  publish_light(args, patch, let_through);
}

// In the light that reaches it. It has nothing to add to a pixel that it does not dim, so that starts as
// ended.
template <typename Pixel>
DEVICE void blend_segment(const SplatArgs &args, const Patch &patch, WalkShared &shared) {
  const LaneValues let_through = light_past(args, patch, {patch.place, patch.place + 1});
  bool dims = false;
#pragma unroll
  for (const float share : let_through.at)
    dims |= share < 1;
  const Segments nearer = {Segments::unpacked(args.state.siblings[patch.place]).first, patch.place};
  const LaneValues light = wave_ballot(dims) ? light_past(args, patch, nearer) : LaneValues{};
  Pixel pixels[PIXELS] = {};
#pragma unroll
  for (int i = 0; i < PIXELS; i++)
    light_up(args, patch, pixels[i], i, let_through.at[i] < 1 ? light.at[i] : 0);
  note_ends(args, patch, blend_splats<SEGMENT_RUN>(args, patch, shared, pixels), pixels);
  visit_sums(args, patch, patch.place, [&](int channel, LaneValues &sums) {
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
      sums.at[i] = pixels[i].sums[channel];
  });
}

// Waves take tasks in turn: all segments' patches to shade, then all to blend, and then the long bins' to
// total. So a wave waits only for tasks that have begun.
template <typename Pixel> DEVICE void blend_segments(const SplatArgs &args, WalkShared &shared) {
  constexpr u32 BIN_WAVES = Patch::BIN_BLOCKS * WAVES;
  SplatTotals &totals = *args.state.totals;
  for (const u32 segments = totals.segments; segments; sync_wave()) {
    const u32 task = wave_shuffle(lane_index() == 0 ? atomic_add(&totals.blend_tickets, 1u) : 0, 0),
              turn = task / BIN_WAVES;
    if (turn >= 2 * segments + totals.long_bins)
      return;
    const u32 place = turn < segments       ? turn
                      : turn < 2 * segments ? turn - segments
                                            : args.state.long_bins[turn - 2 * segments].first_segment;
    const Patch patch(args, place, task % BIN_WAVES / WAVES, int(task % WAVES));
    if (turn < segments) {
      if (patch.slice == 0)
        shade_segment<Pixel>(args, patch, shared);
    } else if (turn < 2 * segments) {
      blend_segment<Pixel>(args, patch, shared);
      sync_wave();
      if (lane_index() == 0)
        add_release(&totals.blended_patches, 1);
    } else {
      while (lane_index() == 0 && load_acquire(&totals.blended_patches) < u64(segments) * BIN_WAVES)
        nap();
      sync_wave();
      total_sums(args, patch);
    }
  }
}

J3D_KERNEL(splat_blend, SplatArgs, THREADS, SHARED_BYTES) {
  WalkShared &shared = *wave_uniform(shared_memory<WalkShared[WAVES], SHARED_BYTES>() + wave_index());
  follow_previous_launch();
  if constexpr (FAST)
    blend_patch<FastPixel>(args, shared);
  else
    blend_patch<ExactPixel>(args, shared);
}

J3D_KERNEL(splat_blend_segments, SplatArgs, SEGMENT_THREADS, SEGMENT_BYTES, 255) {
  WalkShared &shared =
      *wave_uniform(shared_memory<WalkShared[SEGMENT_THREADS / WAVE], SEGMENT_BYTES>() + wave_index());
  follow_previous_launch();
  if constexpr (FAST)
    blend_segments<FastPixel>(args, shared);
  else
    blend_segments<ExactPixel>(args, shared);
}
