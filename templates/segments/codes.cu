// Z-order and Hilbert codes. A thread takes a point, and writes its code on each curve.
#include "segments/codes.h"
#include "segments/integers.cuh"

J3D_CONST(THREADS, 256);

// Leaves two zeros above each of 21 bits.
DEVICE u64 every_third_bit(u64 bits) {
  bits = (bits | bits << 32) & 0x001f00000000ffff;
  bits = (bits | bits << 16) & 0x001f0000ff0000ff;
  bits = (bits | bits << 8) & 0x100f00f00f00f00f;
  bits = (bits | bits << 4) & 0x10c30c30c30c30c3;
  return (bits | bits << 2) & 0x1249249249249249;
}

DEVICE u64 interleave(u32 x, u32 y, u32 z) {
  return every_third_bit(x) << 2 | every_third_bit(y) << 1 | every_third_bit(z);
}

// Below `bit`: inverts x if the axis has that bit, and else exchanges the two.
DEVICE void reflect_or_exchange(u32 &x, u32 &axis, u32 bit) {
  const u32 exchanged = axis & bit ? 0 : (x ^ axis) & (bit - 1);
  x ^= axis & bit ? bit - 1 : exchanged;
  axis ^= exchanged;
}

// After Skilling, "Programming the Hilbert curve" (2004). The interleaved bits are a Gray code.
DEVICE u64 hilbert_code(u32 x, u32 y, u32 z, int depth) {
  for (u32 bit = 1u << (depth - 1); bit > 1; bit /= 2) {
    reflect_or_exchange(x, x, bit);
    reflect_or_exchange(x, y, bit);
    reflect_or_exchange(x, z, bit);
  }
  u64 code = interleave(x, y, z);
#pragma unroll
  for (int shift = 1; shift < 64; shift *= 2)
    code ^= code >> shift;
  return code;
}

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
