// SSIM's window over a tile. A thread blurs a column from its registers into shared memory, and then four
// adjacent pixels of a row in place. So global memory is only ever read and written along rows.
#pragma once
#include "fitting/image_loss.h"

J3D_CHOICE(ROWS, 16, 8, 12);
J3D_CONST(THREADS, 128);
J3D_CONST(COLUMNS, 116); // the whole runs that leave room for the window
J3D_CONST(PLANE_BYTES, ROWS *THREADS * 4);

constexpr int TAPS = 2 * SSIM_RADIUS + 1, TALL = ROWS + TAPS - 1, RUN = 4;
using Run = Vector<float, RUN>;

struct Plane {
  Run runs[ROWS][THREADS / RUN];
  DEVICE float &own(int row) { return runs[row][u32(thread_index()) / RUN].at[u32(thread_index()) % RUN]; }
};

// The weights are exp(-d^2 / 4.5), scaled to sum to 1.
DEVICE float weigh(const float *taps) {
  const float weights[] = {0.00102838008f, 0.00759875814f, 0.0360007721f,
                           0.10936069f,    0.213005538f,   0.266011725f};
  float sum = weights[0] * taps[0];
#pragma unroll
  for (int tap = 1; tap < TAPS; tap++)
    sum += weights[tap <= SSIM_RADIUS ? tap : TAPS - 1 - tap] * taps[tap];
  return sum;
}

// Thread t has the column t - SSIM_RADIUS of the tile, from SSIM_RADIUS rows above it.
DEVICE void blur_down(const float (&column)[TALL], Plane &plane) {
#pragma unroll
  for (int row = 0; row < ROWS; row++)
    plane.own(row) = weigh(column + row);
}

// Afterwards thread t owns the column t.
template <int PLANES> DEVICE void blur_across(Plane (&planes)[PLANES]) {
  constexpr int RUNS = THREADS / RUN, READS = ceil_div(RUN + TAPS - 1, RUN);
  static_assert(WAVE % RUNS == 0 && COLUMNS / RUN + READS - 1 <= RUNS, "a row must lie within a wave");
  const int run = thread_index() % RUNS, first = min(run, COLUMNS / RUN - 1);
  sync_block();
  for (int row = thread_index() / RUNS; row < ROWS; row += THREADS / RUNS) {
    Run blurred[PLANES];
#pragma unroll
    for (int plane = 0; plane < PLANES; plane++) {
      float taps[READS * RUN];
#pragma unroll
      for (int read = 0; read < READS; read++) {
        const Run values = planes[plane].runs[row][first + read];
#pragma unroll
        for (int i = 0; i < RUN; i++)
          taps[read * RUN + i] = values.at[i];
      }
#pragma unroll
      for (int i = 0; i < RUN; i++)
        blurred[plane].at[i] = weigh(taps + i);
    }
    sync_wave();
#pragma unroll
    for (int plane = 0; plane < PLANES; plane++)
      planes[plane].runs[row][run] = blurred[plane];
  }
  sync_block();
}
