// The warpgroup's matrix instructions, for prelude/warpgroup.cuh.
#pragma once

J3D_LEAST_COMPILER(1200);

#define WGMMA_ASM(width, depth, type, transposes, operands, ...)                                             \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k" #depth ".f32." type "." type " " operands      \
               ", 1, 1, 1" transposes ";"                                                                    \
               : __VA_ARGS__                                                                                 \
               : "l"(a), "l"(b))

#define REGISTER_WGMMA_ASM(width, flags, operands, ...)                                                      \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.bf16.bf16 " operands flags ";"            \
               : __VA_ARGS__                                                                                 \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))

// wgmma_from_registers takes bf16, with `a` as mma.sync has it. With `is_first` it overwrites the sums.
#define DEFINE_WGMMA(width, sums, descriptors, registers, ...)                                               \
  template <bool TRANSPOSED>                                                                                 \
  DEVICE void wgmma_from_registers(float(&d)[width / 2], const u32(&a)[4], u64 b, bool is_first) {           \
    if (TRANSPOSED && is_first)                                                                              \
      REGISTER_WGMMA_ASM(width, ", 0, 1, 1, 1", sums ", " registers, __VA_ARGS__);                           \
    else if (TRANSPOSED)                                                                                     \
      REGISTER_WGMMA_ASM(width, ", 1, 1, 1, 1", sums ", " registers, __VA_ARGS__);                           \
    else if (is_first)                                                                                       \
      REGISTER_WGMMA_ASM(width, ", 0, 1, 1, 0", sums ", " registers, __VA_ARGS__);                           \
    else                                                                                                     \
      REGISTER_WGMMA_ASM(width, ", 1, 1, 1, 0", sums ", " registers, __VA_ARGS__);                           \
  }                                                                                                          \
  template <typename T, bool TRANSPOSED> DEVICE void wgmma(float(&d)[width / 2], u64 a, u64 b) {             \
    if constexpr (SAME_TYPE<T, tf32>)                                                                        \
      WGMMA_ASM(width, 8, "tf32", "", sums ", " descriptors, __VA_ARGS__);                                   \
    else if constexpr (SAME_TYPE<T, bf16> && TRANSPOSED)                                                     \
      WGMMA_ASM(width, 16, "bf16", ", 1, 1", sums ", " descriptors, __VA_ARGS__);                            \
    else if constexpr (SAME_TYPE<T, bf16>)                                                                   \
      WGMMA_ASM(width, 16, "bf16", ", 0, 0", sums ", " descriptors, __VA_ARGS__);                            \
    else if constexpr (TRANSPOSED)                                                                           \
      WGMMA_ASM(width, 16, "f16", ", 1, 1", sums ", " descriptors, __VA_ARGS__);                             \
    else                                                                                                     \
      WGMMA_ASM(width, 16, "f16", ", 0, 0", sums ", " descriptors, __VA_ARGS__);                             \
  }

J3D_OPERAND_LISTS(DEFINE_WGMMA, 32, 64, 96, 128, 192, 256);

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int STILL_PENDING> DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(STILL_PENDING) : "memory");
}

// A whole warpgroup changes its registers a thread, within what the kernel declares for the block.
template <int COUNT> DEVICE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}
template <int COUNT> DEVICE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Keeps the compiler from moving a use of the register across this point.
DEVICE void pin_register(float &value) { asm volatile("" : "+f"(value)::"memory"); }
DEVICE void pin_register(u32 &value) { asm volatile("" : "+r"(value)::"memory"); }
