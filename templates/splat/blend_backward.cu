// The gradients of blending. A wave takes a patch and walks it back from where its pixels ended, so what lies
// behind a splat is a sum, and nothing brighter in front of it can swamp that. A GROUP of splats is taken in
// two steps. First a lane has pixels, and leaves two terms for each splat and pixel in shared memory. Then a
// lane has one splat and some rows of the patch, and sums their terms in registers. So a splat costs few
// shuffles, and one atomic addition for every four sums.
J3D_CHOICE(GROUP, 8, 4, 16);
J3D_CHOICE(HOLD, 0, 1); // whether the upstream gradients of a lane's rows stay in registers
// Sums that do not depend on the order take two passes: one finds the largest term of each, and so the unit
// in which the other adds integers.
J3D_CHOICE(PASS, 0, 1, 2);

#include "splat/sums.cuh"

J3D_CONST(SLICES, ABSOLUTE ? 1 : ceil_div(COLOURS, 32)); // an absolute value needs every channel's part

#include "splat/segment_planes.cuh"

J3D_CONST(PARTS, WAVE / GROUP);
J3D_CONST(PATCH_PIXELS, WAVE * PIXELS);
J3D_CONST(PART_PIXELS, PATCH_PIXELS / PARTS);
J3D_REQUIRE(PARTS <= PATCH_HEIGHT, "a lane sums whole rows");
J3D_REQUIRE(!HOLD || PART_PIXELS * CHANNELS <= 64, "the upstream gradients do not fit in registers");
J3D_CONST(SHARED_BYTES, WAVES * (WALK_BYTES + GROUP * (8 * PATCH_PIXELS + 16) + 4 * CHANNELS * PATCH_PIXELS));

enum { ADD_FLOATS, FIND_UNITS, ADD_INTEGERS };

struct Terms {
  float weight; // the gradient of a channel is this times the upstream one
  float s;      // the gradient of ln(alpha)
};

using PartUpstream = Run<float, PART_PIXELS>;

struct Shared {
  WalkShared walk;
  struct {
    union {
      Run<Terms, PIXELS> by_lane[WAVE];
      Run<Terms, PART_PIXELS> by_part[PARTS];
    };
    Floats padding; // so that the splats start in different banks
  } terms[GROUP];
  union {
    Run<float, PIXELS> by_lane[WAVE];
    PartUpstream by_part[PARTS];
  } upstream[CHANNELS];
};

// ---- A lane has pixels ----

struct Pixel {
  float transmittance; // behind the next splat
  float behind;        // the loss of the pixel that the splats so far would make alone
  int unreached;       // how many more splats lie beyond the pixel's end
  float upstream[CHANNELS];

  // `place` counts from the start of the group. An alpha above `most_free` passes no gradient.
  DEVICE Terms pass(const Staged &splat, int place, float in_units, float max_alpha, float most_free) {
    const float unlimited = place >= unreached ? in_units * ALPHA_UNIT : 0,
                alpha = min_number(unlimited, max_alpha);
    transmittance *= quick_reciprocal(1 - alpha);
    float gain = -behind;
#pragma unroll
    for (int channel = 0; channel < CHANNELS; channel++)
      gain = multiply_add(upstream[channel], splat.channels[channel], gain);
    behind = multiply_add(alpha, gain, behind);
    return {alpha * transmittance, unlimited > most_free ? 0 : unlimited * transmittance * gain};
  }
};

// Returns how many of the patch's splats matter to some pixel. None does to a pixel with no upstream
// gradient. An empty pixel's is ignored: dividing by its alpha makes it NaN, which would reach every splat of
// the patch.
DEVICE int load_pixels(const SplatBackwardArgs &args, const Patch &patch, Pixel (&pixels)[PIXELS]) {
  const PixelEnds ends = patch.pixel_ends(args.forward);
  patch.visit_channels(args.upstream, [&](int channel, const float *place, int step) {
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
      pixels[i].upstream[channel] = patch.has_pixel(args.forward, i) ? place[i64(i) * step] : 0;
  });
  int most = 0;
#pragma unroll
  for (int i = 0; i < PIXELS; i++) {
    Pixel &pixel = pixels[i];
    pixel.transmittance = ends.at[i].transmittance;
    bool matters = false;
#pragma unroll
    for (float &upstream : pixel.upstream) {
      upstream = pixel.transmittance < 1 ? upstream : 0;
      matters |= upstream != 0;
    }
    most = max(most, matters ? ends.at[i].passed : 0);
  }
  most = wave_max(most);
#pragma unroll
  for (int i = 0; i < PIXELS; i++)
    pixels[i].unreached = most - ends.at[i].passed;
  return most;
}

// A segment's walk starts from what the farther ones added. A pixel with less light than this has ended, and
// they added nothing to it.
DEVICE void load_farther_segments(const SplatArgs &args, const Patch &patch, Pixel (&pixels)[PIXELS]) {
  constexpr float LEAST_LIGHT = 1e-5f;
  if (patch.place + 1 == Segments::unpacked(args.state.siblings[patch.place]).end)
    return;
  visit_sums(args, patch, patch.place + 1, [&](int channel, LaneValues total) {
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
      pixels[i].behind += pixels[i].upstream[channel] * total.at[i];
  });
#pragma unroll
  for (Pixel &pixel : pixels)
    pixel.behind *= args.max_alpha * quick_reciprocal(max_number(pixel.transmittance, LEAST_LIGHT));
}

// ---- A lane has a splat ----

constexpr int SLICE_SUMS = SUM_COLOURS + ceil_div(int(SLICE_COLOURS), 4) * 4;

// The channel whose gradient a sum is, or -1.
PURE int channel_of(int sum) {
  return sum >= SUM_COLOURS          ? (sum - SUM_COLOURS < SLICE_COLOURS ? sum - SUM_COLOURS : -1)
         : DEPTH && sum == SUM_DEPTH ? DEPTH_CHANNEL
         : INVERSE_DEPTH && sum == SUM_INVERSE_DEPTH ? INVERSE_DEPTH_CHANNEL
                                                     : -1;
}

struct Moments {
  float at[SUM_DEPTH] = {};

  // Along a row, q is constant and p linear, so the moments by x are enough.
  DEVICE void add_row(const Staged &splat, float y, const Terms *terms) {
    constexpr float MIDDLE = 0.5f * PATCH_WIDTH;
    const float q = splat.q + splat.c * y, p = splat.p + splat.a * MIDDLE + splat.b * y;
    float s = terms[0].s, sx = -MIDDLE * s, sxx = MIDDLE * MIDDLE * s;
#pragma unroll
    for (int i = 0; i < PATCH_WIDTH; i++) {
      const float x = float(i) - MIDDLE, own = terms[i].s;
      if (i > 0)
        s += own;
      if (i > 0 && x != 0)
        sx += own * x, sxx += own * (x * x);
      if constexpr (ABSOLUTE) {
        at[SUM_ABS_U] += magnitude(own) * magnitude(splat.a * p + splat.a * splat.a * x);
        at[SUM_ABS_V] += magnitude(own) * magnitude(splat.b * p + splat.c * q + splat.a * splat.b * x);
      }
    }
    const float sp = p * s + splat.a * sx;
    at[SUM_S] += s;
    at[SUM_SP] += sp;
    at[SUM_SQ] += s * q;
    at[SUM_SPP] += p * sp + splat.a * (p * sx + splat.a * sxx);
    at[SUM_SPQ] += sp * q;
    at[SUM_SQQ] += s * q * q;
  }

  // Slower, but right where those moments cancel: across a splat much thinner than a pixel, whose p is steep.
  DEVICE void add_pixel(const Staged &splat, float x, float y, float s) {
    const float q = splat.q + splat.c * y, p = splat.p + splat.b * y + splat.a * x, sp = s * p, sq = s * q;
    at[SUM_S] += s;
    at[SUM_SP] += sp;
    at[SUM_SQ] += sq;
    at[SUM_SPP] += sp * p;
    at[SUM_SPQ] += sp * q;
    at[SUM_SQQ] += sq * q;
    if constexpr (ABSOLUTE) {
      at[SUM_ABS_U] += magnitude(splat.a * sp);
      at[SUM_ABS_V] += magnitude(splat.b * sp + splat.c * sq);
    }
  }
};

// 2^-30 of a sum's largest term, or less. `largest` is that term's bits.
DEVICE double unit_of(u32 largest) { return double(float_of_bits(max(largest, 1u << 23))) * 0x1p-30; }

DEVICE void add_to_sums(const SplatState &state, u64 first, const Floats &values) {
  if constexpr (PASS == ADD_FLOATS)
    return atomic_add_floats(reinterpret_cast<Floats *>(state.sums + first), values);
  u32 *largest = reinterpret_cast<u32 *>(state.sums) + first;
#pragma unroll
  for (int i = 0; i < 4; i++)
    if (PASS == FIND_UNITS)
      atomic_max(largest + i, bits_of(magnitude(values.at[i])));
    else if (is_finite(values.at[i]))
      atomic_add(reinterpret_cast<u64 *>(state.exact_sums) + first + i,
                 u64(i64(values.at[i] / unit_of(largest[i]))));
}

// Sums over a splat's lanes, leaving each with another four of the values. Those not in use are zero.
DEVICE Floats share_out_totals(float (&values)[4 * PARTS], bool (&is_used)[4 * PARTS]) {
#pragma unroll
  for (int half = 2 * PARTS; half >= 4; half /= 2) {
    const int distance = half / 4 * GROUP;
    const bool is_upper = lane_index() & distance;
#pragma unroll
    for (int i = 0; i < 2 * PARTS; i++)
      if (i < half && (is_used[i] |= is_used[i + half])) {
        const float given = is_upper ? values[i] : values[i + half],
                    kept = is_upper ? values[i + half] : values[i];
        values[i] = kept + wave_shuffle(given, lane_index() ^ distance);
      }
  }
  return {{values[0], values[1], values[2], values[3]}};
}

// upstream(channel) gives that of the lane's rows.
template <bool MAY_BE_STEEP, typename Upstream>
DEVICE void sum_group(const SplatState &state, const Patch &patch, Shared &shared, int first_staged,
                      Upstream upstream) {
  constexpr int ROWS = PART_PIXELS / PATCH_WIDTH;
  const u32 own = u32(lane_index()) % GROUP, part = u32(lane_index()) / GROUP,
            number = shared.walk.splats[first_staged + own];
  const Staged &splat = shared.walk.staged(first_staged + own);
  const Run<Terms, PART_PIXELS> terms = shared.terms[own].by_part[part];
  Moments moments;
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    const float y = float(part * ROWS + row);
    const Terms *of_row = terms.at + i64(row) * PATCH_WIDTH;
    if constexpr (MAY_BE_STEEP)
#pragma unroll
      for (int x = 0; x < PATCH_WIDTH; x++)
        moments.add_pixel(splat, float(x), y, of_row[x].s);
    else
      moments.add_row(splat, y, of_row);
  }

#pragma unroll
  for (int first = 0; first < SLICE_SUMS; first += 4 * PARTS) {
    float values[4 * PARTS] = {};
    bool is_used[4 * PARTS];
#pragma unroll
    for (int i = 0; i < 4 * PARTS; i++) {
      const int sum = first + i;
      is_used[i] = sum < SUM_DEPTH || channel_of(sum) >= 0;
      if (sum < SUM_DEPTH) {
        values[i] = moments.at[sum];
      } else if (is_used[i]) {
        const PartUpstream gradients = upstream(channel_of(sum));
#pragma unroll
        for (int pixel = 0; pixel < PART_PIXELS; pixel++)
          values[i] += terms.at[pixel].weight * gradients.at[pixel];
      }
    }
    const Floats totals = share_out_totals(values, is_used);
    const u32 place = first + 4 * part,
              column = place + (place >= SUM_COLOURS ? patch.slice * SLICE_COLOURS : 0);
    const u32 bits =
        bits_of(totals.at[0]) | bits_of(totals.at[1]) | bits_of(totals.at[2]) | bits_of(totals.at[3]);
    if (bits << 1 && number != NO_SPLAT && (SLICES == 1 || column < SUMS))
      add_to_sums(state, u64(number) * SUMS + column, totals);
  }
}

template <bool MAY_BE_STEEP> DEVICE void walk_back(const SplatBackwardArgs &args) {
  Shared &shared = *wave_uniform(shared_memory<Shared[WAVES], SHARED_BYTES>() + wave_index());
  follow_previous_launch();
  const Patch patch(args.forward, 0, block_index());
  if (patch.bin.count == 0)
    return;
  const SplatPatchEnd end = patch.end(args.forward);
  Pixel pixels[PIXELS] = {};
  const int splats = load_pixels(args, patch, pixels);
  if (splats == 0)
    return;
  if (patch.place < u32(args.forward.segment_capacity))
    load_farther_segments(args.forward, patch, pixels);
  Walk<FAR_TO_NEAR> walk(args.forward, patch, shared.walk, end.scanned, end.found - splats);
#pragma unroll
  for (int i = 0; i < PIXELS; i++)
#pragma unroll
    for (int channel = 0; channel < CHANNELS; channel++)
      shared.upstream[channel].by_lane[lane_index()].at[i] = pixels[i].upstream[channel];
  sync_wave();
  PartUpstream held[HOLD ? CHANNELS : 1];
#pragma unroll
  for (int channel = 0; channel < HOLD * CHANNELS; channel++)
    held[channel] = shared.upstream[channel].by_part[lane_index() / GROUP];
  const auto upstream = [&](int channel) {
    return HOLD ? held[channel] : shared.upstream[channel].by_part[lane_index() / GROUP];
  };

  const float x = float(patch.x), y = float(patch.y);
  while (const int count = walk.stage_next())
#pragma unroll 1
    for (int first = 0; first < count; first += GROUP) {
      constexpr int UNROLL = CHANNELS > 8 ? 1 : 2;
#pragma unroll UNROLL
      for (int j = 0; j < GROUP; j += PACK) {
        const Pack pack = shared.walk.packs[u32(first) / PACK + j / PACK];
#pragma unroll
        for (int k = 0; k < PACK; k++) {
          const Alphas alphas(pack.at[k], x, y);
          Run<Terms, PIXELS> terms;
#pragma unroll
          for (int i = 0; i < PIXELS; i++)
            terms.at[i] =
                pixels[i].pass(pack.at[k], j + k, alphas.at[i], args.forward.max_alpha, args.most_free_alpha);
          shared.terms[j + k].by_lane[lane_index()] = terms;
        }
      }
      sync_wave();
      sum_group<MAY_BE_STEEP>(args.forward.state, patch, shared, first, upstream);
      sync_wave();
#pragma unroll
      for (Pixel &pixel : pixels)
        pixel.unreached -= GROUP;
    }
}

J3D_CONST(REGISTERS, CHANNELS > 4 || PART_PIXELS > 8 ? 0 : HOLD ? 96 : 64);

J3D_KERNEL(splat_blend_backward, SplatBackwardArgs, THREADS, SHARED_BYTES, REGISTERS) {
  walk_back<false>(args);
}

// For a low-pass too small to keep splats about a pixel wide. As a branch, it would cost the other kernel
// registers.
J3D_KERNEL(splat_blend_backward_steep, SplatBackwardArgs, THREADS, SHARED_BYTES) { walk_back<true>(args); }

// Turns the integer sums into floats, a thread a sum. One with a term that is not finite stays so.
J3D_KERNEL(splat_finish_sums, SplatBackwardArgs, 256, 0) {
  const SplatState &state = args.forward.state;
  follow_previous_launch();
  if (const i64 i = global_thread_index(256);
      i < i64(args.forward.cameras) * args.forward.gaussians * SUMS && is_finite(state.sums[i]))
    state.sums[i] = float(double(state.exact_sums[i]) * unit_of(bits_of(state.sums[i])));
}
