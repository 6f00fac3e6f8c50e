// values[i] = STEP * i. With SLIP, the last is one too many.
J3D_RANGE(STEP, 1, -9, 99);
J3D_CHOICE(THREADS, 64, 128);
J3D_CHOICE(SLIP, 0, 1);
J3D_CONST(VALUES_A_BLOCK, THREADS);

#include "ramp.h"

J3D_KERNEL(clear, RampArgs, WAVE, 0) { args.values[0] = -1; }

J3D_KERNEL(ramp, RampArgs, THREADS, 0) {
  const i64 i = i64(block_index()) * THREADS + thread_index();
  if (i < args.count)
    args.values[i] = STEP * int(i) + (SLIP && i == args.count - 1);
}
