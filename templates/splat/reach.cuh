// Listing the pairs of a block's splats. One splat may reach one bin and the next thousands, so the block
// numbers the bins of all their boxes, and deals them out evenly.
#pragma once

#include "common/prefix.cuh"
#include "splat/algebra.cuh"
#include "splat/chunks.cuh"
#include "splat/patches.cuh"
#include "splat/splat.h"

J3D_CONST(BLOCK_PAIRS_BYTES, THREADS * 40 + 64);

// A thread's splat. Cameras vary fastest, so that their blocks find the same Gaussians in the cache. A
// block's waves are far apart, as large splats come in runs. Where the blocks would not fill the device,
// several take the same splats, and share the listing of their pairs.
struct SplatPlace {
  int camera, index;
  u32 splat, sharer;

  DEVICE explicit SplatPlace(const SplatArgs &args)
      : wave_step(ceil_div<u32>(args.gaussians, THREADS) * WAVE) {
    const u32 block = u32(block_index()) >> args.log_sharers;
    sharer = block_index() - (block << args.log_sharers);
    camera = int(block % args.cameras);
    block_first = u32(camera) * args.gaussians + block / args.cameras * WAVE;
    splat = splat_of(thread_index());
    index = int(splat - u32(camera) * args.gaussians);
  }

  DEVICE u32 splat_of(u32 thread) const { return block_first + thread / WAVE * wave_step + thread % WAVE; }

private:
  u32 wave_step, block_first;
};

// The pixels that a splat may colour, ends excluded. All zero for none.
struct alignas(8) Box {
  u16 left, right, top, bottom;
};

// A SplatShape, measured from the corner of its box.
struct alignas(16) BoxedShape {
  float u, v, a, b, c, log_opacity;
  Box box;
};

// In each row of patches, the ellipse of alpha >= 1 / 255 spans one interval of x. `left` and `top` are the
// bin's.
DEVICE u32 patches_reached(const BoxedShape &shape, int left, int top) {
  constexpr float MARGIN = 0.01f; // room for rounding
  const Box box = shape.box;
  const float reach2 = shape.log_opacity - LEAST_LOG_ALPHA + MARGIN * MARGIN;
  const float shear = shape.b * quick_reciprocal(shape.c), per_p = quick_reciprocal(shape.a);
  const float leftmost_q = shear * quick_square_root(reach2 * quick_reciprocal(1 + shear * shear));
  const float u = shape.u + float(box.left - left), top_q = shape.c * (float(top - box.top) - shape.v);
  const int first_x = max(box.left - left, 0), last_x = min(box.right - left, int(BIN_WIDTH)) - 1;
  const auto edge = [&](float q, float side) {
    return u + side * MARGIN + per_p * (side * quick_square_root(max_number(reach2 - q * q, 0)) - shear * q);
  };
  u32 patches = 0;
#pragma unroll
  for (int row = 0; row < PATCH_ROWS; row++) {
    const int y = row * PATCH_HEIGHT;
    const float low_q = top_q + shape.c * float(y), high_q = top_q + shape.c * float(y + PATCH_HEIGHT - 1);
    const int first =
        int(rounded_up(clamped(edge(clamped(leftmost_q, low_q, high_q), -1), float(first_x), BIN_WIDTH)));
    const int last =
        int(rounded_down(clamped(edge(clamped(-leftmost_q, low_q, high_q), 1), -1, float(last_x))));
    const u32 reached = (2u << (u32(last) / PATCH_WIDTH & 7)) - (1u << u32(first) / PATCH_WIDTH);
    const bool is_reached = (first <= last) & (top + y < box.bottom) & (top + y + PATCH_HEIGHT > box.top);
    patches |= is_reached ? reached << row * PATCH_COLUMNS : 0;
  }
  return patches;
}

struct BinSpan {
  u32 left, top, columns, rows;

  DEVICE explicit BinSpan(Box box)
      : left(box.left / u32(BIN_WIDTH)), top(box.top / u32(BIN_HEIGHT)),
        columns(ceil_div<u32>(box.right, BIN_WIDTH) - left),
        rows(ceil_div<u32>(box.bottom, BIN_HEIGHT) - top) {}
};

class BlockPairs {
public:
  // By the whole block, each thread with a splat.
  DEVICE void list(const SplatArgs &args, const SplatPlace &place, const BoxedShape &shape, float z) {
    const BinSpan span(shape.box);
    const BlockSum<u32> pairs = block_sum(span.columns * span.rows, wave_totals);
    const auto start_of = [&](u32 sharer) { return u32(u64(pairs.total) * sharer >> args.log_sharers); };
    const u32 start = start_of(place.sharer), end = start_of(place.sharer + 1);
    if (start == end)
      return;
    if (thread_index() == 0)
      listed = atomic_add(&args.state.totals->needed, u64(end - start)) + (end - start);
    shapes[thread_index()] = shape;
    depths[thread_index()] = bits_of(z);
    firsts[thread_index()] = pairs.before;
    sync_block();
    if (listed > u64(args.pair_capacity))
      return;

    const auto find_own = [&](u32 wave_first) {
      const u32 pair = wave_first + lane_index();
      SplatEntry entry = find(args, place, min(pair, end - 1));
      entry.patches = pair < end ? entry.patches : 0;
      return entry;
    };
    u32 wave_first = start + wave_index() * WAVE;
    if (wave_first >= end)
      return;
    Claim claim(args.state, find_own(wave_first));
    while ((wave_first += THREADS) < end) {
      const SplatEntry next = find_own(wave_first);
      claim.fill(args);
      claim = Claim(args.state, next);
    }
    claim.fill(args);
  }

private:
  DEVICE SplatEntry find(const SplatArgs &args, const SplatPlace &place, u32 pair) const {
    const u32 *first = firsts;
#pragma unroll
    for (int step = THREADS / 2; step; step /= 2)
      first += first[step] <= pair ? step : 0;
    const u32 owner = u32(first - firsts), nth = pair - *first;
    const BoxedShape shape = shapes[owner];
    const BinSpan span(shape.box);
    const u32 column = span.left + nth % span.columns, row = span.top + nth / span.columns;
    return {u64(depths[owner]) << 32 | place.splat_of(owner),
            patches_reached(shape, int(column) * BIN_WIDTH, int(row) * BIN_HEIGHT),
            (place.camera * args.bin_rows + row) * args.bin_columns + column};
  }

  BoxedShape shapes[THREADS];
  u32 depths[THREADS], firsts[THREADS];
  u64 listed; // by this block and those before it
  u32 wave_totals[THREADS / WAVE];
};
