// Both vendors' matrix instructions, for prelude/tile.cuh.
#pragma once

DEVICE void ldmatrix_x4(u32 (&registers)[4], const void *row) { emulator->ldmatrix_x4(registers, row); }

template <typename T> DEVICE void mma_m16n8k16(float *d, const u32 (&a)[4], const u32 (&b)[2]) {
  emulator->mma_m16n8k16(SAME_TYPE<T, bf16>, d, a, b);
}

template <typename T> DEVICE void mfma_16x16x16(float (&d)[4], const u32 (&a)[2], const u32 (&b)[2]) {
  emulator->mfma_16x16x16(SAME_TYPE<T, bf16>, d, a, b);
}
