// The warpgroup's matrix instructions, for prelude/warpgroup.cuh.
#pragma once

J3D_LEAST_COMPILER(1200);

#define WGMMA_ASM(width, depth, type, transposes, operands, ...)                                             \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k" #depth ".f32." type "." type " " operands      \
               ", 1, 1, 1" transposes ";"                                                                    \
               : __VA_ARGS__                                                                                 \
               : "l"(a), "l"(b))

#define DEFINE_WGMMA(width, ...)                                                                             \
  template <typename T, bool TRANSPOSED> DEVICE void wgmma(float(&d)[width / 2], u64 a, u64 b) {             \
    if constexpr (SAME_TYPE<T, tf32>)                                                                        \
      WGMMA_ASM(width, 8, "tf32", "", __VA_ARGS__);                                                          \
    else if constexpr (SAME_TYPE<T, bf16> && TRANSPOSED)                                                     \
      WGMMA_ASM(width, 16, "bf16", ", 1, 1", __VA_ARGS__);                                                   \
    else if constexpr (SAME_TYPE<T, bf16>)                                                                   \
      WGMMA_ASM(width, 16, "bf16", ", 0, 0", __VA_ARGS__);                                                   \
    else if constexpr (TRANSPOSED)                                                                           \
      WGMMA_ASM(width, 16, "f16", ", 1, 1", __VA_ARGS__);                                                    \
    else                                                                                                     \
      WGMMA_ASM(width, 16, "f16", ", 0, 0", __VA_ARGS__);                                                    \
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
