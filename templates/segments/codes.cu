// Z-order and Hilbert codes. A thread takes a point, and writes its code on each curve.
#include "common/curves.cuh"
#include "segments/codes.h"
#include "segments/integers.cuh"

J3D_CONST(THREADS, 256);

J3D_KERNEL(curve_codes, CurveCodesArgs, THREADS, 0) {
  follow_previous_launch();
  const int row = int(global_thread_index(THREADS));
  if (row >= args.rows)
    return;
  u32 cell[3];
#pragma unroll
  for (int axis = 0; axis < 3; axis++)
    cell[axis] = u32(load_integer(args.coords, row * args.coords_stride + axis)) & ((1u << args.depth) - 1);
  const int code_bits = 3 * args.depth;
  const i64 sample = args.batch.data ? load_integer(args.batch, row) : 0;
  check_integer(args.fault, IN_BATCH, row, sample, 0, i64(~0ull >> 1 >> code_bits));

  for (int i = 0; i < args.curve_count; i++) {
    const u32 curve = args.curves >> 8 * i;
    const u32 x = curve & CURVE_SWAPS_X_AND_Y ? cell[1] : cell[0], y = cell[0] ^ cell[1] ^ x;
    const u64 code =
        curve & CURVE_IS_HILBERT ? hilbert_code(x, y, cell[2], args.depth) : interleave(x, y, cell[2]);
    args.codes[i * args.codes_stride + row] = i64(u64(sample) << code_bits | code);
  }
}
