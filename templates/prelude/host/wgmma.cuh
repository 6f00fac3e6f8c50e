// The warpgroup's matrix instructions, for prelude/warpgroup.cuh. A product takes effect at its wait.
#pragma once

template <typename T, bool TRANSPOSED, int COUNT> DEVICE void wgmma(float (&d)[COUNT], u64 a, u64 b) {
  emulator->wgmma(FORMAT_OF<T>, TRANSPOSED, 2 * COUNT, d, a, b);
}

template <bool TRANSPOSED, int COUNT>
DEVICE void wgmma_from_registers(float (&d)[COUNT], const u32 (&a)[4], u64 b, bool is_first) {
  emulator->wgmma_from_registers(TRANSPOSED, 2 * COUNT, d, a, b, is_first);
}

DEVICE void wgmma_fence() {}
DEVICE void wgmma_commit() { emulator->wgmma_commit(); }
template <int STILL_PENDING> DEVICE void wgmma_wait() { emulator->wgmma_wait(STILL_PENDING); }

template <int COUNT> DEVICE void raise_registers() {}
template <int COUNT> DEVICE void lower_registers() {}

DEVICE void fence_async_proxy() {}
DEVICE void pin_register(float &) {}
DEVICE void pin_register(u32 &) {}
