// Blends the splats into the images. A wave takes a patch, and stops when all of its pixels are opaque.
J3D_CHOICE(FAST, 0, 1);

#include "splat/channels.cuh"

J3D_CONST(SLICES, ceil_div(COLOURS, 32));

#include "splat/walk.cuh"

J3D_CONST(SHARED_BYTES, WAVES * WALK_BYTES);
static_assert(SLICES == ceil_div<int>(COLOURS, SPLAT_SLICE_COLOURS));

constexpr int RUN = CHANNELS > 8 ? 4 : 8; // splats between looks at whether the patch is finished
constexpr float FINISHED = FAST ? 1 / 512.0f : LEAST_TRANSMITTANCE;

struct Pixel {
  float transmittance; // keeps falling once the pixel has ended, so that nothing else need remember that
  float sums[CHANNELS];

  DEVICE void blend(const Staged &splat, float log_alpha, float max_alpha) {
    const float alpha = FAST ? quick_exp2(log_alpha) : min_number(quick_exp2(log_alpha), max_alpha);
    const float weight = alpha * transmittance;
    const bool is_seen = log_alpha >= LEAST_LOG_ALPHA;
    multiply_add_if(is_seen, -alpha, transmittance, transmittance);
    const bool is_blended = is_seen & (FAST || transmittance >= LEAST_TRANSMITTANCE);
#pragma unroll
    for (int channel = 0; channel < CHANNELS; channel++)
      multiply_add_if(is_blended, weight, splat.channels[channel], sums[channel]);
  }
};

DEVICE void blend_patch(const SplatArgs &args, const Patch &patch, WalkShared &shared,
                        Pixel (&pixels)[PIXELS]) {
  const float x = float(patch.x), y = float(patch.y);
  Walk walk(args, patch, shared);
  while (const int count = walk.stage_next())
#pragma unroll 1
    for (int first = 0; first < count; first += RUN) {
#pragma unroll
      for (int j = 0; j < RUN; j++) {
        const Staged splat = shared.staged[first + j];
        const LogAlphas log_alphas(splat, x, y);
#pragma unroll
        for (int i = 0; i < PIXELS; i++)
          pixels[i].blend(splat, log_alphas.at[i], args.max_alpha);
      }
      bool is_open = false;
#pragma unroll
      for (const Pixel &pixel : pixels)
        is_open |= pixel.transmittance >= FINISHED;
      if (!wave_ballot(is_open))
        return;
    }
}

J3D_KERNEL(splat_blend, SplatArgs, THREADS, SHARED_BYTES) {
  WalkShared &shared = *wave_uniform(shared_memory<WalkShared[WAVES], SHARED_BYTES>() + wave_index());
  follow_previous_launch();
  const Patch patch(args);
  Pixel pixels[PIXELS] = {};
#pragma unroll
  for (int i = 0; i < PIXELS; i++)
    pixels[i].transmittance = patch.has_pixel(args, i);
  blend_patch(args, patch, shared, pixels);
#pragma unroll
  for (int channel = 0; channel < CHANNELS; channel++)
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
      if (float *place = patch.place_in(args, args.images, channel, i))
        *place = patch.background(args, channel) + pixels[i].sums[channel];
}
