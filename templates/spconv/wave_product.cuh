// implicit_gemm.cuh's Product on the 16 x 16 pieces of prelude/tile.cuh, which the template
// includes first. Each wave takes WAVE_ROWS by WAVE_COLS of the tile. Unless a lane holds whole chunks of a
// row, the sums leave through shared memory, which turns any vendor's fragment layout into those.
#pragma once

J3D_CONST(SPLIT, 1);
J3D_CONST(WAVE_COLS, min(TILE_COLS, 64));
J3D_CONST(WAVES_ACROSS, TILE_COLS / WAVE_COLS);
J3D_CONST(THREADS, TILE_ROWS / WAVE_ROWS * WAVES_ACROSS * WAVE);
J3D_CONST(STRIP_COLS, WAVE_COLS + 4); // padded against bank conflicts

#include "spconv/implicit_gemm.cuh"

J3D_REQUIRE((THREADS / WAVE) * STRIP_COLS * 16 * 4 <= SHARED_STAGES * STAGE_BYTES,
            "the stages cannot hold 16 rows of sums for every wave");

struct WaveProduct : SynchronousProduct {
  static constexpr int DOWN = WAVE_ROWS / tile::SIZE, ACROSS = WAVE_COLS / tile::SIZE;
  static constexpr bool HOLDS_CHUNKS = HAS_MMA_SYNC && WAVE_COLS >= 4 * CHUNK;
  tile::Sums sums[DOWN][ACROSS];

  static DEVICE int first_row() { return wave_index() / WAVES_ACROSS * WAVE_ROWS; }
  static DEVICE int first_column() { return wave_index() % WAVES_ACROSS * WAVE_COLS; }
  static DEVICE int channel_at(int slot) { return HOLDS_CHUNKS ? chunked_channel_at(slot) : slot; }

  template <tile::Side SIDE, int ROWS>
  static DEVICE tile::Operand load(const StageRows<ROWS> &rows, int row, int column) {
    return tile::load<SIDE>([&](int i, int k) {
      return reinterpret_cast<const Element *>(&rows.at(row + i, (column + k) / CHUNK)) + k % CHUNK;
    });
  }

  DEVICE void finish(const Stage &stage) {
#pragma unroll
    for (int k = 0; k < STEP_CHUNKS * CHUNK; k += tile::DEPTH) {
      tile::Operand inputs[DOWN];
#pragma unroll
      for (int i = 0; i < DOWN; i++)
        inputs[i] = load<tile::LEFT>(stage.input, first_row() + i * tile::SIZE, k);
#pragma unroll
      for (int j = 0; j < ACROSS; j++) {
        const tile::Operand weights = load<tile::RIGHT>(stage.weight, first_column() + j * tile::SIZE, k);
#pragma unroll
        for (int i = 0; i < DOWN; i++)
          tile::multiply_add(sums[i][j], inputs[i], weights);
      }
    }
  }

  template <typename Tile> DEVICE void store(const Tile &tile) {
    if constexpr (HOLDS_CHUNKS)
      store_from_registers<WAVE_COLS / 4 / CHUNK>(tile);
    else
      store_through_strips(tile);
  }

  template <int RUNS, typename Tile> DEVICE void store_from_registers(const Tile &tile) {
#pragma unroll
    for (int half = 0; half < 2 * DOWN; half++) {
      float runs[RUNS][CHUNK];
#pragma unroll
      for (int i = 0; i < RUNS * CHUNK; i++)
        runs[i / CHUNK][i % CHUNK] = sums[half / 2][i / 4].at[i % 4 / 2 * 4 + half % 2 * 2 + i % 2];
      tile.store(first_row() + half * 8 + lane_index() / 4, first_column() + lane_index() % 4 * CHUNK,
                 4 * CHUNK, runs);
    }
  }

  template <typename Tile> DEVICE void store_through_strips(const Tile &tile) {
    using Strip = float[tile::SIZE][STRIP_COLS];
    static_assert(sizeof(Strip) * (THREADS / WAVE) <= sizeof tile.shared.stages);
    Strip &strip = reinterpret_cast<Strip *>(tile.shared.stages)[wave_index()];
    constexpr int ROW_CHUNKS = WAVE_COLS / CHUNK;
    sync_block();
#pragma unroll
    for (int i = 0; i < DOWN; i++) {
#pragma unroll
      for (int j = 0; j < ACROSS; j++)
#pragma unroll
        for (int s = 0; s < tile::SUMS_PER_LANE; s++)
          strip[tile::sum_row(s)][j * tile::SIZE + tile::sum_column(s)] = sums[i][j].at[s];
      sync_wave();
      for (int chunk = lane_index(); chunk < tile::SIZE * ROW_CHUNKS; chunk += WAVE) {
        const int row = chunk / ROW_CHUNKS, column = chunk % ROW_CHUNKS * CHUNK;
        float values[1][CHUNK];
#pragma unroll
        for (int c = 0; c < CHUNK; c++)
          values[0][c] = strip[row][column + c];
        tile.store(first_row() + i * tile::SIZE + row, first_column() + column, 0, values);
      }
      sync_wave();
    }
  }
};
