// How a wave goes through its patch's splats from near to far, for blending in either direction. It picks
// them out of the bin's pairs, and stages a BATCH at a time in shared memory. No wave waits for another. The
// template declares SLICES first: a wave blends one slice of the colours, and every other channel.
#pragma once

#include "splat/access.cuh"
#include "splat/algebra.cuh"
#include "splat/channels.cuh"
#include "splat/patches.cuh"

J3D_CHOICE(ALPHA, 0, 1);
J3D_CHOICE(BATCH, 32, 16, 64);
J3D_CHOICE(WAVES, 2, 1, 4, 8);
J3D_CHOICE(SCANS, 4, 2, 8); // loads of pairs in flight
J3D_CHOICE(PREFETCH, 1, 0);
J3D_REQUIRE(BATCH <= WAVE, "a lane stages one splat");
J3D_REQUIRE(WAVES <= PATCHES, "a block stays within one bin");
J3D_CONST(THREADS, WAVES * WAVE);
J3D_CONST(SLICE_COLOURS, SLICES > 1 ? round_up(ceil_div(COLOURS, SLICES), 4) : COLOURS);
J3D_CONST(CHANNELS, SLICE_COLOURS + DEPTH + INVERSE_DEPTH + ALPHA);
J3D_CONST(QUEUE, 2 * SCANS * WAVE);
J3D_CONST(STAGED_BYTES, round_up(28 + 4 * CHANNELS, 16));
J3D_CONST(WALK_BYTES, BATCH * STAGED_BYTES + 4 * QUEUE);

constexpr int DEPTH_CHANNEL = SLICE_COLOURS, INVERSE_DEPTH_CHANNEL = DEPTH_CHANNEL + DEPTH;
constexpr int ALPHA_CHANNEL = INVERSE_DEPTH_CHANNEL + INVERSE_DEPTH;
constexpr float LEAST_TRANSMITTANCE = 1e-4f;

// A SplatShape with p and q at the patch's first pixel. Colours have the background taken off, so that an
// image is the background plus the weighted sum, whatever light is left at the end.
struct alignas(16) Staged {
  float p, q, a, b;
  float c, log_opacity;
  float channels[CHANNELS];
  u32 splat;
};

struct WalkShared {
  Staged staged[BATCH];
  u32 queue[QUEUE];
};

struct Patch {
  SplatBin bin;
  int index, slice;
  int left, top;
  int x, y; // of the lane's first pixel, within the patch

  DEVICE explicit Patch(const SplatArgs &args) {
    constexpr u32 BLOCKS = PATCHES / WAVES, LANES_ACROSS = PATCH_WIDTH / PIXELS;
    const u32 block = block_index(), lane = lane_index();
    bin = args.state.bins[block / (BLOCKS * SLICES)];
    slice = int(block / BLOCKS % SLICES);
    index = int(block % BLOCKS) * WAVES + wave_index();
    left = bin.left + index % PATCH_COLUMNS * PATCH_WIDTH;
    top = bin.top + index / PATCH_COLUMNS * PATCH_HEIGHT;
    x = int(lane % LANES_ACROSS) * PIXELS;
    y = int(lane / LANES_ACROSS);
  }

  DEVICE bool has_pixel(const SplatArgs &args, int i) const {
    return left + x + i < args.width && top + y < args.height;
  }

  // Which of the colours a channel is, or -1.
  DEVICE int colour_of(int channel) const {
    const int colour = slice * SLICE_COLOURS + channel;
    return channel < SLICE_COLOURS && (SLICES == 1 || colour < COLOURS) ? colour : -1;
  }

  DEVICE float background(const SplatArgs &args, int channel) const {
    return args.background.data && colour_of(channel) >= 0
               ? row_of(args.background, bin.camera)[colour_of(channel)]
               : 0;
  }

  // Where a channel of the lane's pixel `i` is, or NULL if this wave has no part in it.
  DEVICE float *place_in(const SplatArgs &args, const SplatImages &images, int channel, int i) const {
    const SplatImage &image = channel < SLICE_COLOURS           ? images.colour
                              : channel < INVERSE_DEPTH_CHANNEL ? images.depth
                              : channel < ALPHA_CHANNEL         ? images.inverse_depth
                                                                : images.alpha;
    const bool is_own = channel < SLICE_COLOURS ? colour_of(channel) >= 0 : slice == 0;
    return is_own && image.data && has_pixel(args, i)
               ? pixel_of(image, bin.camera, max(colour_of(channel), 0), left + x + i, top + y)
               : nullptr;
  }
};

// The logarithms of one splat's alphas at a lane's pixels. Both directions must round alike, to decide alike.
struct LogAlphas {
  float at[PIXELS];

  DEVICE LogAlphas(const Staged &splat, float x, float y) {
    const float q = multiply_add(splat.c, y, splat.q), peak = multiply_add(-q, q, splat.log_opacity);
    float p = multiply_add(splat.a, x, multiply_add(splat.b, y, splat.p));
#pragma unroll
    for (int i = 0; i < PIXELS; p = unfused_add(p, splat.a), i++)
      at[i] = multiply_add(-p, p, peak);
  }
};

class Walk {
public:
  DEVICE Walk(const SplatArgs &args, const Patch &patch, WalkShared &shared)
      : args(args), patch(patch), shared(shared),
        pairs(static_cast<const SplatPair *>(args.state.pairs) + patch.bin.first + lane_index()),
        unscanned(int(patch.bin.count)) {
#pragma unroll
    for (int channel = 0; channel < 3; channel++)
      background[channel] = FEATURES ? 0 : patch.background(args, channel);
    load_pairs();
    if (PREFETCH)
      fetch();
  }

  // Returns how many splats are staged, 0 at the end. Invisible ones fill the rest of the batch.
  DEVICE int stage_next() {
    if (!PREFETCH)
      fetch();
    const int count = fetched_count;
    sync_wave();
    if (lane_index() < BATCH)
      stage_own(shared.staged[lane_index()]);
    if constexpr (FEATURES)
      stage_features(count);
    sync_wave();
    if (PREFETCH)
      fetch();
    return count;
  }

private:
  DEVICE void load_pairs() {
#pragma unroll
    for (int i = 0; i < SCANS; i++) {
      loaded[i].patches = 0;
      if (unscanned - lane_index() > i * WAVE)
        loaded[i] = pairs[i * WAVE];
    }
    pairs += SCANS * WAVE;
  }

  DEVICE void fetch() {
    const LaneMask below = lanes_below();
    const u32 bit = 1u << patch.index;
    while (tail - head < BATCH && unscanned > 0) {
#pragma unroll
      for (const SplatPair &pair : loaded) {
        const LaneMask own = wave_ballot(pair.patches & bit);
        u32 &place = shared.queue[(tail + popcount(own & below)) % QUEUE];
        if (pair.patches & bit)
          place = pair.splat;
        tail += popcount(own);
      }
      unscanned -= SCANS * WAVE;
      load_pairs();
    }
    sync_wave();
    fetched_count = int(min(tail - head, u32(BATCH)));
    fetched = {{0, 0, 0, 0, 0, 2 * LEAST_LOG_ALPHA, {}}, {{}, 1}};
    if (lane_index() < fetched_count) {
      fetched_number = shared.queue[(head + lane_index()) % QUEUE];
      fetched = args.state.splats[fetched_number];
    }
    head += fetched_count;
  }

  DEVICE void stage_own(Staged &place) const {
    const SplatShape &shape = fetched.shape;
    const float dx = float(patch.left) - shape.u, dy = float(patch.top) - shape.v;
    Staged staged = {multiply_add(shape.a, dx, unfused_multiply(shape.b, dy)),
                     shape.c * dy,
                     shape.a,
                     shape.b,
                     shape.c,
                     shape.log_opacity,
                     {},
                     fetched_number};
    if constexpr (!FEATURES)
#pragma unroll
      for (int channel = 0; channel < COLOURS; channel++)
        staged.channels[channel] = fetched.look.colour[channel] - background[channel];
    if constexpr (DEPTH)
      staged.channels[DEPTH_CHANNEL] = fetched.look.z;
    if constexpr (INVERSE_DEPTH)
      staged.channels[INVERSE_DEPTH_CHANNEL] = quick_reciprocal(fetched.look.z);
    if constexpr (ALPHA)
      staged.channels[ALPHA_CHANNEL] = 1;
    place = staged;
  }

  DEVICE void stage_features(int count) const {
    const u32 offset = feature_row_offset(args, patch.bin.camera);
    sync_wave();
    visit_wave_rows<SLICE_COLOURS>(wave_ballot(lane_index() < count), [&](u32 row, u32 channel) {
      Staged &staged = shared.staged[row];
      if (const int colour = patch.colour_of(int(channel)); colour >= 0)
        staged.channels[channel] =
            row_of(args.scene.features, staged.splat - offset)[colour] - patch.background(args, int(channel));
    });
  }

  const SplatArgs &args;
  const Patch &patch;
  WalkShared &shared;
  const SplatPair *pairs;
  int unscanned;
  SplatPair loaded[SCANS] = {};
  float background[3];
  u32 head = 0, tail = 0;
  Splat fetched;
  u32 fetched_number = 0;
  int fetched_count;
};
