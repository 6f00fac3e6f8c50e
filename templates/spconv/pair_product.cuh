// pair_gemm.cuh's Product on the 16 x 16 pieces of prelude/tile.cuh or split_tile.cuh, which the template
// includes first. WAVES_DOWN by WAVES_ACROSS waves share the tile, and load both operands transposed.
#pragma once

#include "spconv/pair_gemm.cuh"

struct WaveProduct : SynchronousProduct {
  static constexpr int DOWN = TILE_OUT / WAVES_DOWN / tile::SIZE,
                       ACROSS = TILE_IN / WAVES_ACROSS / tile::SIZE;
  tile::Sums sums[DOWN][ACROSS];

  static DEVICE int first_row() { return wave_index() / WAVES_ACROSS * DOWN * tile::SIZE; }
  static DEVICE int first_column() { return wave_index() % WAVES_ACROSS * ACROSS * tile::SIZE; }

  template <tile::Side SIDE, int COUNT, int WIDTH>
  static DEVICE tile::Operand load(const PairRows<WIDTH> &rows, int pair, int channel, int which) {
    return tile::load_transposed<SIDE, COUNT>(which,
                                              [&](int k, int i) { return rows.at(pair + k, channel + i); });
  }

  DEVICE void finish(const Stage &stage) {
#pragma unroll
    for (int pair = 0; pair < STEP_PAIRS; pair += tile::DEPTH) {
      tile::Operand gradients[DOWN];
#pragma unroll
      for (int i = 0; i < DOWN; i++)
        gradients[i] = load<tile::LEFT, DOWN>(stage.grad_output, pair, first_row(), i);
#pragma unroll
      for (int j = 0; j < ACROSS; j++) {
        const tile::Operand inputs = load<tile::RIGHT, ACROSS>(stage.input, pair, first_column(), j);
#pragma unroll
        for (int i = 0; i < DOWN; i++)
          tile::multiply_add(sums[i][j], gradients[i], inputs);
      }
    }
  }

  // Where sum `s` of piece (i, j) belongs in the tile.
  static DEVICE int row_of(int i, int s) {
    return first_row() + tile::transposed_column<DOWN>(i, tile::sum_row(s));
  }
  static DEVICE int column_of(int j, int s) {
    return first_column() + tile::transposed_column<ACROSS>(j, tile::sum_column(s));
  }

  DEVICE void store(float *partials, i64 pitch) {
#pragma unroll
    for (int i = 0; i < DOWN; i++)
#pragma unroll
      for (int j = 0; j < ACROSS; j++)
#pragma unroll
        for (int s = 0; s < tile::SUMS_PER_LANE; s++)
          partials[row_of(i, s) * pitch + column_of(j, s)] = sums[i][j].at[s];
  }
};
