// The weight gradient on plain f32 arithmetic, for any dtype and target. Each thread takes SIDE by SIDE of
// the tile, in runs that adjoin those of its neighbours.
J3D_TYPE(Element, f32, f16, bf16, tf32);
#include "spconv/problem.cuh"

J3D_CHOICE(TILE_OUT, 64, 16, 32, 128);
J3D_CHOICE(TILE_IN, 64, 16, 32, 128);
J3D_CHOICE(SIDE, 4, 2, 8);
J3D_RANGE(STAGES, 2, 2, 8);
J3D_CONST(THREADS_DOWN, TILE_OUT / SIDE);
J3D_CONST(THREADS_ACROSS, TILE_IN / SIDE);
J3D_CONST(THREADS, THREADS_DOWN * THREADS_ACROSS);
J3D_CONST(RUN, min(SIDE, CHUNK));
J3D_CONST(PADDING, 1);

#include "spconv/pair_gemm.cuh"

struct ThreadProduct : SynchronousProduct {
  float sums[SIDE][SIDE];

  static DEVICE int row(int i) {
    return (i / RUN * THREADS_DOWN + thread_index() / THREADS_ACROSS) * RUN + i % RUN;
  }
  static DEVICE int column(int j) {
    return (j / RUN * THREADS_ACROSS + thread_index() % THREADS_ACROSS) * RUN + j % RUN;
  }

  DEVICE void finish(const Stage &stage) {
#pragma unroll 4
    for (int pair = 0; pair < STEP_PAIRS; pair++) {
      float gradients[SIDE / RUN][RUN], inputs[SIDE / RUN][RUN];
#pragma unroll
      for (int i = 0; i < SIDE; i += RUN) {
        widen(gradients[i / RUN], *reinterpret_cast<const Values<RUN> *>(stage.grad_output.at(pair, row(i))));
        widen(inputs[i / RUN], *reinterpret_cast<const Values<RUN> *>(stage.input.at(pair, column(i))));
      }
#pragma unroll
      for (int i = 0; i < SIDE; i++)
#pragma unroll
        for (int j = 0; j < SIDE; j++)
          sums[i][j] += gradients[i / RUN][i % RUN] * inputs[j / RUN][j % RUN];
    }
  }

  DEVICE void store(float *partials, i64 pitch) {
#pragma unroll
    for (int i = 0; i < SIDE; i++)
#pragma unroll
      for (int j = 0; j < SIDE; j++)
        partials[row(i) * pitch + column(j)] = sums[i][j];
  }
};

J3D_KERNEL(wgrad_portable, WeightGradientArgs, THREADS, SHARED_BYTES) { pair_gemm<ThreadProduct>(args); }
