// f32 convolution on the split operands of split_tile.cuh. wave_product.cuh divides the tile. A thread that
// is about to store a sum that is not finite takes it again by itself, straight from global memory.
J3D_TYPE(Element, f32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_ROWS, 128, 64);
J3D_CHOICE(TILE_COLS, 64, 32, 128);
J3D_CHOICE(WAVE_ROWS, 32, 16);
J3D_RANGE(STAGES, 2, 2, 8);

#include "spconv/split_tile.cuh"
#include "spconv/wave_product.cuh"

// Over the taps of this launch.
DEVICE float plain_sum(const Tile &tile, int row, int channel) {
  const TapRange range(tile.args.launch, Work(tile.args).launches);
  float sum = 0;
#pragma unroll 1
  for (int tap = range.first; tap < range.end; tap++) {
    const int link = tile.source.table[i64(row) * TABLE_WIDTH + tap];
    if (link < 0)
      continue;
    const float *inputs = row_at(static_cast<const float *>(tile.source.features), link, tile.source.stride),
                *weights =
                    static_cast<const float *>(tile.args.weight) + (i64(channel) * TAPS + tap) * IN_CHANNELS;
#pragma unroll 1
    for (int in = 0; in < IN_CHANNELS; in++)
      sum = multiply_add(inputs[in], weights[in], sum);
  }
  return sum;
}

struct CheckedTile : Tile {
  DEVICE void store(int tile_row, int column, int spacing, float (&sums)[1][CHUNK]) const {
    const int entry = shared.links.entries[tile_row];
    u32 failed = 0;
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      failed |= u32(!is_finite(sums[0][i]) && first_channel + column + i < OUT_CHANNELS) << i;
    for (; entry >= 0 && failed; failed &= failed - 1) {
      const float sum = plain_sum(*this, entry & ORDER_ROW, first_channel + column + lowest_bit(failed));
#pragma unroll
      for (int i = 0; i < CHUNK; i++)
        sums[0][i] = i == lowest_bit(failed) ? sum : sums[0][i];
    }
    Tile::store(tile_row, column, spacing, sums);
  }
};

struct SplitProduct : WaveProduct {
  DEVICE void store(const Tile &tile) { WaveProduct::store(CheckedTile{tile}); }
};

J3D_KERNEL(conv_split, ConvArgs, THREADS, SHARED_BYTES) { implicit_gemm<SplitProduct>(args); }
