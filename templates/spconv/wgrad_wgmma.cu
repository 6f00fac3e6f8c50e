// The weight gradient on Hopper's warpgroup products. Each warpgroup takes 64 of the tile's output channels
// and all of its input channels, and reads both operands transposed from the stage. OVERLAP is as in
// conv_wgmma.cu.
J3D_TYPE(Element, f16, bf16);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_OUT, 64, 128, 192, 256);
J3D_CHOICE(TILE_IN, 64, 128, 192, 256);
J3D_RANGE(STAGES, 4, 2, 8);
J3D_CHOICE(OVERLAP, 1, 0);
J3D_CONST(THREADS, 2 * TILE_OUT);
J3D_CONST(PADDING, 0);
J3D_REQUIRE(STAGES >= 2 + OVERLAP, "overlap needs a third stage");
J3D_REQUIRE(THREADS * (TILE_IN / 2 + 40) <= 65536, "the sums do not fit in registers");

#include "prelude/warpgroup.cuh"
#include "spconv/pair_gemm.cuh"

struct WarpgroupProduct {
  static constexpr int STAGES_IN_USE = 1 + OVERLAP;
  warpgroup::Sums<TILE_IN> sums;

  static DEVICE int first_row() { return warpgroup::index() * warpgroup::ROWS; }

  DEVICE void publish(Stage &) { warpgroup::publish_operands(); }
  DEVICE void start(const Stage &stage) {
    warpgroup::start_transposed_product<Element>(sums, stage.grad_output.at(0, first_row()),
                                                 stage.input.at(0, 0));
  }
  DEVICE void finish(const Stage &) { warpgroup::wait_products<OVERLAP>(); }
  DEVICE void drain() { warpgroup::finish_products(sums); }

  DEVICE void store(float *partials, i64 pitch) {
#pragma unroll
    for (int i = 0; i < TILE_IN / 2; i += 2)
      *reinterpret_cast<Vector<float, 2> *>(partials + (first_row() + warpgroup::sum_row(i / 2 % 2)) * pitch +
                                            (i / 4 * 8 + lane_index() % 4 * 2)) = {
          {sums.at[i], sums.at[i + 1]}};
  }
};

J3D_KERNEL(wgrad_wgmma, WeightGradientArgs, THREADS, SHARED_BYTES) { pair_gemm<WarpgroupProduct>(args); }
