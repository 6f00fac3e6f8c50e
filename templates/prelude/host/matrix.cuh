// Both vendors' matrix instructions, for prelude/tile.cuh.
#pragma once

template <bool TRANSPOSED> DEVICE void ldmatrix_x4(u32 (&registers)[4], const void *row) {
  emulator->ldmatrix_x4(TRANSPOSED, registers, row);
}

template <typename T> DEVICE void mma_deep(float *d, const u32 (&a)[4], const u32 (&b)[2]) {
  emulator->mma(FORMAT_OF<T>, 2, d, a, b);
}

DEVICE void mma_m16n8k8(float *d, const u32 (&a)[2], u32 b) { emulator->mma(FORMAT_F16, 1, d, a, &b); }

template <typename T> DEVICE void mfma_16x16x16(float (&d)[4], const u32 (&a)[2], const u32 (&b)[2]) {
  emulator->amd_product(MFMA_16X16X16, FORMAT_OF<T>, d, a, b);
}

DEVICE void mfma_16x16x4(float (&d)[4], u32 a, u32 b) {
  emulator->amd_product(MFMA_16X16X4, FORMAT_F32, d, &a, &b);
}

template <typename T, int WORDS>
DEVICE void wmma_16x16x16(float (&d)[8], const u32 (&a)[WORDS], const u32 (&b)[WORDS]) {
  emulator->amd_product(WORDS == 4 ? WMMA_PACKED : WMMA_REPEATED, FORMAT_OF<T>, d, a, b);
}
