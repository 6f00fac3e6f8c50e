// The weight gradient on a wave's matrix instruction. Up to two by two waves share the tile, as
// pair_product.cuh describes.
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
#include "spconv/pair_product.cuh"

J3D_KERNEL(wgrad_mma, WeightGradientArgs, THREADS, SHARED_BYTES) { pair_gemm<WaveProduct>(args); }
