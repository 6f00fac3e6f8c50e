// The wave's matrix instructions, for prelude/tile.cuh.
#pragma once

template <typename T> DEVICE void mfma_16x16x16(float (&d)[4], const u32 (&a)[2], const u32 (&b)[2]) {
  using Floats = float __attribute__((ext_vector_type(4)));
  using Halves = _Float16 __attribute__((ext_vector_type(4)));
  using Shorts = short __attribute__((ext_vector_type(4)));
  Floats sums = {d[0], d[1], d[2], d[3]};
  if constexpr (SAME_TYPE<T, bf16>)
    sums = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(__builtin_bit_cast(Shorts, a),
                                                     __builtin_bit_cast(Shorts, b), sums, 0, 0, 0);
  else
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(__builtin_bit_cast(Halves, a), __builtin_bit_cast(Halves, b),
                                                 sums, 0, 0, 0);
#pragma unroll
  for (int i = 0; i < 4; i++)
    d[i] = sums[i];
}
