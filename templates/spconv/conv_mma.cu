// Convolution on a wave's matrix instruction: mma.sync on NVIDIA, MFMA or WMMA on AMD. wave_product.cuh
// divides the tile.
J3D_TYPE(Element, f16, bf16, tf32, f32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_ROWS, 64, 128);
J3D_CHOICE(TILE_COLS, 64, 16, 32, 128);
J3D_CHOICE(WAVE_ROWS, 32, 16, 64);
J3D_RANGE(STAGES, 2, 2, 8);

#include "prelude/tile.cuh"
#include "spconv/wave_product.cuh"

J3D_KERNEL(conv_mma, ConvArgs, THREADS, SHARED_BYTES) { implicit_gemm<WaveProduct>(args); }
