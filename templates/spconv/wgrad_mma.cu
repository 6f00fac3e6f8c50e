// The weight gradient on a wave's matrix instruction. Up to two by two waves share the tile, in 16 x 16
// pieces, and load both operands transposed.
J3D_TYPE(Element, f16, bf16, tf32, f32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_OUT, 64, 16, 32, 128);
J3D_CHOICE(TILE_IN, 64, 16, 32, 128);
J3D_RANGE(STAGES, 2, 2, 8);
J3D_CONST(WAVES_DOWN, min(TILE_OUT / 16, 2));
J3D_CONST(WAVES_ACROSS, min(TILE_IN / 16, 2));
J3D_CONST(THREADS, WAVES_DOWN * WAVES_ACROSS * WAVE);
J3D_CONST(PADDING, sizeof(Element) / 2); // spreads the rows of a load over all banks
J3D_REQUIRE(HAS_ASYNC_COPY || TILE_OUT * TILE_IN + 32 * (TILE_OUT + TILE_IN) <= 160 * THREADS,
            "the sums and a stage do not fit in registers");

#include "prelude/tile.cuh"
#include "spconv/pair_gemm.cuh"

struct WaveProduct : SynchronousProduct {
  static constexpr int DOWN = TILE_OUT / WAVES_DOWN / tile::SIZE,
                       ACROSS = TILE_IN / WAVES_ACROSS / tile::SIZE;
  tile::Sums sums[DOWN][ACROSS];

  static DEVICE int first_row() { return wave_index() / WAVES_ACROSS * DOWN * tile::SIZE; }
  static DEVICE int first_column() { return wave_index() % WAVES_ACROSS * ACROSS * tile::SIZE; }

  template <int COUNT, int WIDTH>
  static DEVICE tile::Operand load(const PairRows<WIDTH> &rows, int pair, int channel, int which) {
    return tile::load_transposed<COUNT>(which, [&](int k, int i) { return rows.at(pair + k, channel + i); });
  }

  DEVICE void finish(const Stage &stage) {
#pragma unroll
    for (int pair = 0; pair < STEP_PAIRS; pair += tile::DEPTH) {
      tile::Operand gradients[DOWN];
#pragma unroll
      for (int i = 0; i < DOWN; i++)
        gradients[i] = load<DOWN>(stage.grad_output, pair, first_row(), i);
#pragma unroll
      for (int j = 0; j < ACROSS; j++) {
        const tile::Operand inputs = load<ACROSS>(stage.input, pair, first_column(), j);
#pragma unroll
        for (int i = 0; i < DOWN; i++)
          tile::multiply_add(sums[i][j], gradients[i], inputs);
      }
    }
  }

  DEVICE void store(float *partials, i64 pitch) {
#pragma unroll
    for (int i = 0; i < DOWN; i++)
#pragma unroll
      for (int j = 0; j < ACROSS; j++)
#pragma unroll
        for (int s = 0; s < tile::SUMS_PER_LANE; s++) {
          const int row = first_row() + tile::transposed_column<DOWN>(i, tile::sum_row(s)),
                    column = first_column() + tile::transposed_column<ACROSS>(j, tile::sum_column(s));
          partials[row * pitch + column] = sums[i][j].at[s];
        }
  }
};

J3D_KERNEL(wgrad_mma, WeightGradientArgs, THREADS, SHARED_BYTES) { pair_gemm<WaveProduct>(args); }
