// The warp's matrix instructions, for prelude/tile.cuh.
#pragma once

#define LDMATRIX_X4(modifier)                                                                                \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];"                \
               : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3])              \
               : "r"(shared_address(row))                                                                    \
               : "memory")

template <bool TRANSPOSED> DEVICE void ldmatrix_x4(u32 (&registers)[4], const void *row) {
  if constexpr (TRANSPOSED)
    LDMATRIX_X4(".trans");
  else
    LDMATRIX_X4("");
}

#define MMA_DEEP(depth, type)                                                                                \
  asm volatile("mma.sync.aligned.m16n8k" depth ".row.col.f32." type "." type ".f32 "                         \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                             \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                              \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <typename T> DEVICE void mma_deep(float *d, const u32 (&a)[4], const u32 (&b)[2]) {
  if constexpr (SAME_TYPE<T, tf32>)
    MMA_DEEP("8", "tf32");
  else if constexpr (SAME_TYPE<T, bf16>)
    MMA_DEEP("16", "bf16");
  else
    MMA_DEEP("16", "f16");
}

DEVICE void mma_m16n8k8(float *d, const u32 (&a)[2], u32 b) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(b));
}
