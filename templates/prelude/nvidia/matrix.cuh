// The warp's matrix instructions, for prelude/tile.cuh.
#pragma once

DEVICE void ldmatrix_x4(u32 (&registers)[4], const void *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3])
               : "r"(shared_address(row))
               : "memory");
}

#define MMA_M16N8K16(type)                                                                                   \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                                \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                             \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                              \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <typename T> DEVICE void mma_m16n8k16(float *d, const u32 (&a)[4], const u32 (&b)[2]) {
  if constexpr (SAME_TYPE<T, bf16>)
    MMA_M16N8K16("bf16");
  else
    MMA_M16N8K16("f16");
}
