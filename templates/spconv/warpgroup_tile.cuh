// A warpgroup's sums for 64 rows by TILE_COLS of a tile, and their way out.
#pragma once

#include "prelude/warpgroup.cuh"
#include "spconv/layer.cuh"

struct WarpgroupTile {
  warpgroup::Sums<TILE_COLS> sums;

  static DEVICE int channel_at(int slot) { return chunked_channel_at(slot); }

  // Which sum is the lane's `value`th of row warpgroup::sum_row(half).
  static DEVICE int index_of(int half, int value) { return value / 2 * 4 + half * 2 + value % 2; }

  // Writes the lane's part of row warpgroup::sum_row(half), up to AT_ONCE chunks at a time.
  template <int AT_ONCE>
  DEVICE void store_half(const ConvArgs &args, int half, int entry, int first_channel) const {
    constexpr int CHUNKS = TILE_COLS / 4 / CHUNK, RUNS = CHUNKS % AT_ONCE ? CHUNKS : AT_ONCE;
#pragma unroll
    for (int first = 0; first < TILE_COLS / 4; first += RUNS * CHUNK) {
      float runs[RUNS][CHUNK];
#pragma unroll
      for (int i = 0; i < RUNS * CHUNK; i++)
        runs[i / CHUNK][i % CHUNK] = sums.at[index_of(half, first + i)];
      store_row(args, entry, first_channel + 4 * first + lane_index() % 4 * CHUNK, 4 * CHUNK, runs);
    }
  }
};
