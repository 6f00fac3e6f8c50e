// Convolution on Hopper's warpgroup products. Each warpgroup takes 64 of the tile's rows and all of its
// columns, and reads both operands straight from the stage. With OVERLAP, a step's product runs on into the
// next step, at the price of a stage.
J3D_TYPE(Element, f16, bf16);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_ROWS, 128, 64, 192, 256);
J3D_CHOICE(TILE_COLS, 64, 32, 96, 128, 192, 256);
J3D_RANGE(STAGES, 4, 2, 8);
J3D_CHOICE(OVERLAP, 1, 0);
J3D_CONST(THREADS, 2 * TILE_ROWS);
J3D_REQUIRE(STAGES >= 2 + OVERLAP, "overlap needs a third stage");
J3D_REQUIRE(THREADS *(TILE_COLS / 2 + 48) <= 65536, "the sums do not fit in registers");

#include "prelude/warpgroup.cuh"
#include "spconv/implicit_gemm.cuh"

struct WarpgroupProduct {
  static constexpr int STAGES_IN_USE = 1 + OVERLAP;
  warpgroup::Sums<TILE_COLS> sums;

  static DEVICE int first_row() { return warpgroup::index() * warpgroup::ROWS; }

  // A lane holds two adjacent columns in every eight. Permuting each 32 weight rows makes its four pairs
  // there eight adjacent channels: one 16-byte store.
  static DEVICE int channel_at(int slot) { return (slot & ~30) | (slot & 6) << 2 | (slot >> 2 & 6); }

  DEVICE void publish() { warpgroup::publish_operands(); }
  DEVICE void start(const Stage &stage) {
    warpgroup::start_product<Element>(sums, stage.input.chunks[first_row()], stage.weight.chunks);
  }
  DEVICE void finish(const Stage &) { warpgroup::wait_products<OVERLAP>(); }
  DEVICE void drain() { warpgroup::finish_products(sums); }

  DEVICE void store(const Tile &tile) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      float row[TILE_COLS / 32][CHUNK];
#pragma unroll
      for (int i = 0; i < TILE_COLS / 4; i++)
        row[i / CHUNK][i % CHUNK] = sums.at[i / 2 * 4 + half * 2 + i % 2];
      tile.store(first_row() + warpgroup::sum_row(half), lane_index() % 4 * CHUNK, 32, row);
    }
  }
};

J3D_KERNEL(conv_wgmma, ConvArgs, THREADS, SHARED_BYTES) { implicit_gemm<WarpgroupProduct>(args); }
