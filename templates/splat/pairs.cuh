// Going through the bins that a block's splats reach. One splat may reach one bin and the next thousands, so
// the block numbers its pairs and deals them out evenly.
#pragma once

#include "common/prefix.cuh"
#include "splat/splat.h"

J3D_CONST(BLOCK_PAIRS_BYTES, THREADS * 16 + 64);

// Cameras vary fastest, so that their blocks find the same Gaussians in the cache.
struct SplatPlace {
  int camera, index;
  u32 splat;

  DEVICE explicit SplatPlace(const SplatArgs &args)
      : camera(block_index() % args.cameras), index(block_index() / args.cameras * THREADS + thread_index()),
        splat(u32(camera) * args.gaussians + index) {}
};

DEVICE bool is_empty(SplatBox box) { return box.right == 0; }

// The lanes of a wave that have a pair in the same bin act as one.
struct SharedCounter {
  u32 *counter; // NULL past the last pair
  LaneMask lanes;
  int owner; // the thread that has the splat

  DEVICE bool is_leader() const { return counter && !(lanes & lanes_below()); }
};

class BlockPairs {
public:
  // Holds two barriers, and returns the number of pairs.
  DEVICE u32 list(const SplatArgs &args, int camera, SplatBox box) {
    const int left = box.left >> args.bin_width_log2, top = box.top >> args.bin_height_log2;
    const int columns = ((box.right - 1) >> args.bin_width_log2) + 1 - left;
    const int rows = ((box.bottom - 1) >> args.bin_height_log2) + 1 - top;
    const BlockSum<u32> pairs = block_sum(u32(columns * rows), wave_totals);
    firsts[thread_index()] = pairs.before;
    spans[thread_index()] = {{u32((camera * args.bin_rows + top) * args.bin_columns + left), u32(columns)}};
    sync_block();
    return pairs.total;
  }

  // By the whole wave.
  DEVICE SharedCounter find(const SplatArgs &args, u32 pair, u32 count) const {
    const bool exists = pair < count;
    pair = min(pair, count - 1);
    int owner = 0;
#pragma unroll
    for (int step = THREADS / 2; step; step /= 2)
      owner += firsts[owner + step] <= pair ? step : 0;
    const auto [corner, columns] = spans[owner].at;
    const u32 place = pair - firsts[owner],
              bin = corner + place + place / columns * (args.bin_columns - columns);
    return {exists ? args.state.counters + u64(bin) * SPLAT_COUNTER_STRIDE : nullptr,
            wave_match(exists ? bin : ~0u), owner};
  }

private:
  Vector<u32, 2> spans[THREADS]; // the first bin, and the width in bins
  u32 firsts[THREADS];
  u32 wave_totals[THREADS / WAVE];
};
