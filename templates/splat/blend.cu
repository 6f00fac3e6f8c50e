// Blends the splats into the images. A wave takes a patch, and stops when all of its pixels are opaque.
J3D_CHOICE(FAST, 0, 1);

#include "splat/channels.cuh"

J3D_CONST(SLICES, ceil_div(COLOURS, 32));

#include "splat/walk.cuh"

J3D_CONST(SHARED_BYTES, WAVES * WALK_BYTES);
static_assert(SLICES == ceil_div<int>(COLOURS, SPLAT_SLICE_COLOURS));

constexpr int RUN = CHANNELS > 8 ? 4 : 8; // splats between looks at whether the patch is finished

// Weights are summed in units of max_alpha, so that one instruction both scales and limits an alpha.
struct ExactPixel {
  static constexpr float CLEAR = 1, FINISHED = LEAST_TRANSMITTANCE;

  float transmittance; // keeps falling once the pixel has ended, so that nothing else need remember that
  float sums[CHANNELS];

  static DEVICE float weight_unit(const SplatArgs &args) { return args.max_alpha; }

  DEVICE void blend(const SplatArgs &args, const Staged &splat, float alpha) {
    const float weight = saturated(alpha * (ALPHA_UNIT * args.inverse_max_alpha)) * transmittance;
    transmittance = multiply_add(-args.max_alpha, weight, transmittance);
#pragma unroll
    for (int channel = 0; channel < CHANNELS; channel++)
      multiply_add_if(transmittance >= LEAST_TRANSMITTANCE, weight, splat.channels[channel], sums[channel]);
  }
};

// Alpha is limited only by an opacity of 1, and the pixel ends only with its patch, which ends early.
struct FastPixel {
  static constexpr float CLEAR = ALPHA_UNIT, FINISHED = CLEAR / 512;

  float transmittance; // times ALPHA_UNIT
  float sums[CHANNELS];

  static DEVICE float weight_unit(const SplatArgs &) { return 1; }

  DEVICE void blend(const SplatArgs &, const Staged &splat, float alpha) {
    const float weight = alpha * transmittance;
    transmittance = multiply_add(-ALPHA_UNIT, weight, transmittance);
#pragma unroll
    for (int channel = 0; channel < CHANNELS; channel++)
      sums[channel] = multiply_add(weight, splat.channels[channel], sums[channel]);
  }
};

template <typename Pixel>
DEVICE void blend_splats(const SplatArgs &args, const Patch &patch, WalkShared &shared,
                         Pixel (&pixels)[PIXELS]) {
  const float x = float(patch.x), y = float(patch.y);
  Walk walk(args, patch, shared, FAST ? 0 : MOST_LOG_OPACITY);
  bool is_open = true;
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
      is_open = !is_finished(pixels, Pixel::FINISHED);
    } while (is_open & ((count -= RUN) > 0));
  }
}

template <typename Pixel> DEVICE void blend_patch(const SplatArgs &args, WalkShared &shared) {
  const Patch patch(args);
  Pixel pixels[PIXELS] = {};
#pragma unroll
  for (int i = 0; i < PIXELS; i++)
    pixels[i].transmittance = patch.has_pixel(args, i) ? Pixel::CLEAR : 0;
  blend_splats(args, patch, shared, pixels);
  patch.visit_channels(args.images, [&](int channel, float *place, int step) {
    const float background = patch.background(channel);
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
      if (patch.has_pixel(args, i))
        place[i64(i) * step] = background + Pixel::weight_unit(args) * pixels[i].sums[channel];
  });
}

J3D_KERNEL(splat_blend, SplatArgs, THREADS, SHARED_BYTES) {
  WalkShared &shared = *wave_uniform(shared_memory<WalkShared[WAVES], SHARED_BYTES>() + wave_index());
  follow_previous_launch();
  if constexpr (FAST)
    blend_patch<FastPixel>(args, shared);
  else
    blend_patch<ExactPixel>(args, shared);
}
