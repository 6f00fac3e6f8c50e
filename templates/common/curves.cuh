// Places along space-filling curves, of cells with up to 21 bits an axis.
#pragma once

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
