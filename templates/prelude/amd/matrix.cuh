// The wave's matrix instructions, for prelude/tile.cuh.
#pragma once

template <typename T, int COUNT> using Lanes = T __attribute__((ext_vector_type(COUNT)));

template <typename T, typename Word, int COUNT> DEVICE auto in_lanes(const Word (&words)[COUNT]) {
  return __builtin_bit_cast(Lanes<T, sizeof words / sizeof(T)>, words);
}

template <int COUNT> DEVICE void from_lanes(float (&d)[COUNT], Lanes<float, COUNT> sums) {
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    d[i] = sums[i];
}

// hipRTC aborts on another generation's instruction, so it must not see one.
#if HAS_MFMA

template <typename T> DEVICE void mfma_16x16x16(float (&d)[4], const u32 (&a)[2], const u32 (&b)[2]) {
  if constexpr (SAME_TYPE<T, bf16>)
    from_lanes<4>(d, __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(in_lanes<short>(a), in_lanes<short>(b),
                                                               in_lanes<float>(d), 0, 0, 0));
  else
    from_lanes<4>(d, __builtin_amdgcn_mfma_f32_16x16x16f16(in_lanes<_Float16>(a), in_lanes<_Float16>(b),
                                                           in_lanes<float>(d), 0, 0, 0));
}

DEVICE void mfma_16x16x4(float (&d)[4], u32 a, u32 b) {
  from_lanes<4>(d, __builtin_amdgcn_mfma_f32_16x16x4f32(float_of_bits(a), float_of_bits(b),
                                                        in_lanes<float>(d), 0, 0, 0));
}

#else

#if HAS_WMMA_PACKED
#define WMMA(type) __builtin_amdgcn_wmma_f32_16x16x16_##type##_w32_gfx12
#else
#define WMMA(type) __builtin_amdgcn_wmma_f32_16x16x16_##type##_w32
#endif

template <typename T, int WORDS>
DEVICE void wmma_16x16x16(float (&d)[8], const u32 (&a)[WORDS], const u32 (&b)[WORDS]) {
  if constexpr (SAME_TYPE<T, bf16>)
    from_lanes<8>(d, WMMA(bf16)(in_lanes<short>(a), in_lanes<short>(b), in_lanes<float>(d)));
  else
    from_lanes<8>(d, WMMA(f16)(in_lanes<_Float16>(a), in_lanes<_Float16>(b), in_lanes<float>(d)));
}

#endif
