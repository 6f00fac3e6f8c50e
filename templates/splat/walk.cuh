// How a wave goes through its patch's splats: from near to far to blend them, and back for their gradients.
// It picks them out of the bin's pairs, and stages a BATCH at a time in shared memory. No wave waits for
// another. The template declares SLICES first: a wave blends one slice of the colours, and every other
// channel.
#pragma once

#include "splat/access.cuh"
#include "splat/algebra.cuh"
#include "splat/channels.cuh"
#include "splat/patches.cuh"

J3D_CHOICE(ALPHA, 0, 1);
J3D_CHOICE(BATCH, 32, 16);
J3D_CONST(WAVES, COLOURS > 32 * SLICES ? 1 : min(2, PATCHES));
J3D_CONST(SCANS, 2); // loads of pairs in flight
J3D_CONST(THREADS, WAVES * WAVE);
J3D_CONST(SLICE_COLOURS, SLICES > 1 ? round_up(ceil_div(COLOURS, SLICES), 4) : COLOURS);
J3D_CONST(CHANNELS, SLICE_COLOURS + DEPTH + INVERSE_DEPTH + ALPHA);
J3D_CONST(QUEUE, 2 * SCANS * WAVE);
J3D_CONST(PACK, CHANNELS > 8 ? 1 : 4); // splats that are read together, with no padding between them
J3D_CONST(WALK_BYTES, BATCH / PACK * round_up(PACK * (24 + 4 * CHANNELS), 16) + 4 * BATCH + 4 * QUEUE + 32);

static_assert(SPLAT_PAIR_ROUND % (SCANS * WAVE) == 0);

constexpr int DEPTH_CHANNEL = SLICE_COLOURS, INVERSE_DEPTH_CHANNEL = DEPTH_CHANNEL + DEPTH;
constexpr int ALPHA_CHANNEL = INVERSE_DEPTH_CHANNEL + INVERSE_DEPTH;

// Alphas are computed in units that make 1 / 255 the least normal number, so that smaller ones flush to zero
// and need no test.
constexpr float ALPHA_UNIT = 0x1p126f / 255, LOG_ALPHA_UNIT = 126 + LEAST_LOG_ALPHA;

// A SplatShape with p and q at the patch's first pixel. Colours have the background taken off, so that an
// image is the background plus the weighted sum, whatever light is left at the end.
struct Staged {
  float p, q, a, b, c;
  float log_opacity; // in ALPHA_UNIT
  float channels[CHANNELS];
};

struct alignas(16) Pack {
  Staged at[PACK];
};

// What staging needs of the patch, kept here to leave the blending its registers.
struct alignas(16) Setting {
  float left, top, background[3];
};

struct WalkShared {
  Setting setting;
  Pack packs[BATCH / PACK];
  u32 splats[BATCH]; // the numbers of those, or NO_SPLAT
  u32 queue[QUEUE];

  DEVICE Staged &staged(u32 i) { return packs[i / PACK].at[i % PACK]; }
};

constexpr float MOST_LOG_OPACITY = 100; // so that no alpha overflows
constexpr u32 NO_SPLAT = ~0u;

template <typename T, int COUNT> struct alignas(sizeof(T) * COUNT < 16 ? sizeof(T) * COUNT : 16) Run {
  T at[COUNT];
};

using PixelEnds = Run<SplatPixelEnd, PIXELS>;

struct Patch {
  static constexpr u32 BIN_BLOCKS = PATCHES / WAVES * SLICES;

  u32 place; // of its bin or segment in SplatState.bins
  SplatBin bin;
  int index, slice;
  int left, top;
  const float *backdrop; // NULL for zeros
  int x, y;              // of the lane's first pixel, within the patch

  // For a wave of a block, where blocks are counted from a place on.
  DEVICE Patch(const SplatArgs &args, u32 first_place, u32 block, int wave = wave_index())
      : place(first_place + block / BIN_BLOCKS) {
    constexpr u32 LANES_ACROSS = PATCH_WIDTH / PIXELS, BLOCKS = PATCHES / WAVES;
    const u32 lane = lane_index();
    bin = args.state.bins[place];
    slice = int(block / BLOCKS % SLICES);
    index = int(block % BLOCKS) * WAVES + wave;
    left = bin.column * BIN_WIDTH + index % PATCH_COLUMNS * PATCH_WIDTH;
    top = bin.row * BIN_HEIGHT + index / PATCH_COLUMNS * PATCH_HEIGHT;
    backdrop = args.background.data ? row_of(args.background, bin.camera) : nullptr;
    x = int(lane % LANES_ACROSS) * PIXELS;
    y = int(lane / LANES_ACROSS);
  }

  DEVICE bool has_pixel(const SplatArgs &args, int i) const {
    return left + x + i < args.width && top + y < args.height;
  }

  DEVICE SplatPatchEnd &end(const SplatArgs &args) const { return args.state.patch_ends[number()]; }
  DEVICE PixelEnds &pixel_ends(const SplatArgs &args) const {
    return reinterpret_cast<PixelEnds *>(args.state.pixel_ends)[number() * WAVE + lane_index()];
  }

  // Which of the colours a channel is, or -1.
  DEVICE int colour_of(int channel) const {
    const int colour = slice * SLICE_COLOURS + channel;
    return channel < SLICE_COLOURS && (SLICES == 1 || colour < COLOURS) ? colour : -1;
  }

  DEVICE float background(int channel) const {
    return backdrop && colour_of(channel) >= 0 ? backdrop[colour_of(channel)] : 0;
  }

  // Calls visit(channel, first, step) for the channels that this wave has a part in, with the lane's first
  // pixel and the distance to the next.
  template <typename Visit> DEVICE void visit_channels(const SplatImages &images, Visit visit) const {
    const auto visit_image = [&](const SplatImage &image, int first_channel, int count, int first_plane) {
      if (!image.data)
        return;
      float *first = pixel_of(image, bin.camera, first_plane, left + x, top + y);
#pragma unroll
      for (int channel = first_channel; channel < first_channel + count;
           channel++, first += image.channel_stride)
        if (channel >= SLICE_COLOURS || colour_of(channel) >= 0)
          visit(channel, first, image.pixel_stride);
    };
    visit_image(images.colour, 0, SLICE_COLOURS, slice * SLICE_COLOURS);
    if (DEPTH && slice == 0)
      visit_image(images.depth, DEPTH_CHANNEL, 1, 0);
    if (INVERSE_DEPTH && slice == 0)
      visit_image(images.inverse_depth, INVERSE_DEPTH_CHANNEL, 1, 0);
    if (ALPHA && slice == 0)
      visit_image(images.alpha, ALPHA_CHANNEL, 1, 0);
  }

private:
  DEVICE u64 number() const { return u64(place) * PATCHES + index; }
};

// One splat's alphas at a lane's pixels, in ALPHA_UNIT and before they are limited.
struct Alphas {
  float at[PIXELS];

  DEVICE Alphas(const Staged &splat, float x, float y) {
    const float q = multiply_add(splat.c, y, splat.q), peak = multiply_add(-q, q, splat.log_opacity);
    float p = multiply_add(splat.a, x, multiply_add(splat.b, y, splat.p));
#pragma unroll
    for (int i = 0; i < PIXELS; p += splat.a, i++)
      at[i] = quick_exp2(multiply_add(-p, p, peak));
  }
};

enum Direction { NEAR_TO_FAR = 1, FAR_TO_NEAR = -1 };

template <Direction STEP> class Walk {
public:
  // Through the first `length` of the bin's pairs, leaving out the first `skipped` of the patch's that it
  // meets.
  DEVICE Walk(const SplatArgs &args, const Patch &patch, WalkShared &shared, int length, int skipped,
              float most_log_opacity = MOST_LOG_OPACITY)
      : args(args), patch(patch), shared(shared), most_log_opacity(most_log_opacity),
        pairs(args.state.pairs + patch.bin.first +
              (STEP == NEAR_TO_FAR ? lane_index() : length - 1 - lane_index())),
        unscanned(length), head(skipped) {
    load_pairs();
    const auto background = [&](int channel) { return FEATURES ? 0 : patch.background(channel); };
    if (lane_index() == 0)
      shared.setting = {float(patch.left), float(patch.top), {background(0), background(1), background(2)}};
  }

  DEVICE SplatPatchEnd end() const { return {int(patch.bin.count) - unscanned, int(tail)}; }

  // Returns how many splats are staged, 0 at the end. Invisible ones fill the rest of the batch.
  DEVICE int stage_next() {
    fill_queue();
    const int count = int(min(tail - head, u32(BATCH)));
    if (count == 0)
      return 0;
    sync_wave();
    if (lane_index() < BATCH)
      stage(shared.queue[(head + min(lane_index(), count - 1)) % QUEUE], lane_index() < count);
    head += count;
    sync_wave();
    if constexpr (FEATURES)
      stage_features(count);
    return count;
  }

private:
  DEVICE void load_pairs() {
    if (STEP == FAR_TO_NEAR && unscanned <= 0) // the list is padded only at its far end
      return;
#pragma unroll
    for (int i = 0; i < SCANS; i++)
      loaded[i] = pairs[i64(i) * WAVE * STEP];
    pairs += i64(SCANS) * WAVE * STEP;
  }

  DEVICE void fill_queue() {
    const LaneMask below = lanes_below();
    const u32 bit = 1u << patch.index;
    while (int(tail - head) < BATCH && unscanned > 0) {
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
  }

  DEVICE void stage(u32 number, bool is_real) const {
    const Splat splat = args.state.splats[number];
    const SplatShape &shape = splat.shape;
    const Setting &setting = shared.setting;
    const float dx = setting.left - shape.left - shape.u, dy = setting.top - shape.top - shape.v;
    Staged staged = {shape.a * dx + shape.b * dy,
                     shape.c * dy,
                     shape.a,
                     shape.b,
                     shape.c,
                     (is_real ? min_number(shape.log_opacity, most_log_opacity) : INVISIBLE) - LOG_ALPHA_UNIT,
                     {}};
#pragma unroll
    for (int channel = 0; channel < SLICE_COLOURS; channel++)
      if constexpr (FEATURES)
        staged.channels[channel] = -patch.background(channel); // stage_features adds the rest
      else
        staged.channels[channel] = splat.colour[channel] - setting.background[channel];
    if constexpr (DEPTH)
      staged.channels[DEPTH_CHANNEL] = splat.z;
    if constexpr (INVERSE_DEPTH)
      staged.channels[INVERSE_DEPTH_CHANNEL] = quick_reciprocal(splat.z);
    if constexpr (ALPHA)
      staged.channels[ALPHA_CHANNEL] = 1;
    shared.staged(lane_index()) = staged;
    shared.splats[lane_index()] = is_real ? number : NO_SPLAT;
  }

  DEVICE void stage_features(int count) const {
    const u32 offset = feature_row_offset(args, patch.bin.camera);
    // A channel past the last colour repeats it, and goes nowhere.
    const auto load = [&](u32 row, u32 channel) {
      return row_of(args.scene.features,
                    shared.splats[row] -
                        offset)[min(patch.slice * SLICE_COLOURS + int(channel), COLOURS - 1)];
    };
    const auto store = [&](u32 row, u32 channel, float value) {
      shared.staged(row).channels[channel] += value;
    };
    copy_wave_rows<SLICE_COLOURS>(wave_ballot(lane_index() < count), load, store);
    sync_wave();
  }

  const SplatArgs &args;
  const Patch &patch;
  WalkShared &shared;
  const float most_log_opacity;
  const SplatPair *pairs;
  int unscanned;
  SplatPair loaded[SCANS] = {};
  u32 head, tail = 0;
};
