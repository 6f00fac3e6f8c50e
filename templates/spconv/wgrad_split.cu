// The f32 weight gradient on the split operands of split.cuh, for layers too narrow for a warpgroup. Each
// wave takes 32 by WAVE_IN of the tile, as pair_product.cuh describes.
J3D_TYPE(Element, f32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_OUT, 64, 32, 128);
J3D_CHOICE(TILE_IN, 64, 32, 128);
J3D_CHOICE(WAVE_IN, 32, 64);
J3D_RANGE(STAGES, 2, 2, 8);
J3D_REQUIRE(WAVE_IN <= TILE_IN, "a wave's part is wider than the tile");
J3D_CONST(WAVES_DOWN, TILE_OUT / 32);
J3D_CONST(WAVES_ACROSS, TILE_IN / WAVE_IN);
J3D_CONST(THREADS, WAVES_DOWN * WAVES_ACROSS * WAVE);
J3D_REQUIRE(THREADS <= 256, "the parts and the sums do not fit in registers");
J3D_CONST(PADDING, 2); // spreads the rows of a load over all banks

#include "spconv/split_tile.cuh"

#include "spconv/pair_product.cuh"
#include "spconv/pair_split.cuh"

struct SplitProduct : WaveProduct {
  static constexpr int EACH = tile::SUMS_PER_LANE, SUMS = DOWN * ACROSS * EACH;

  DEVICE float sum(int i) const { return sums[i / EACH / ACROSS][i / EACH % ACROSS].at[i % EACH]; }
  static DEVICE int row_of(int i) { return WaveProduct::row_of(i / EACH / ACROSS, i % EACH); }
  static DEVICE int column_of(int i) { return WaveProduct::column_of(i / EACH % ACROSS, i % EACH); }
};

J3D_KERNEL(wgrad_split, WeightGradientArgs, THREADS, SHARED_BYTES) { split_pair_gemm<SplitProduct>(args); }
