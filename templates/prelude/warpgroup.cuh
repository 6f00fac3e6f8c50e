// Four waves' asynchronous product of operands in shared memory. An operand is made of panels: rows of 128
// bytes, as eight chunks with chunk c of row r at position c ^ (r % 8). A panel is aligned to 1024 bytes.
#pragma once

J3D_REQUIRE(HAS_WGMMA, "the target has no warpgroup product");

#include "prelude/vendor/wgmma.cuh"

namespace warpgroup {

constexpr int THREADS = 128;
constexpr int ROWS = 64;

// Sum i of a thread lies in row sum_row(i / 2 % 2) and in column i / 4 * 8 + lane % 4 * 2 + i % 2.
template <int WIDTH> struct Sums { float at[WIDTH / 2]; };

DEVICE int index() { return thread_index() / THREADS; }
DEVICE int sum_row(int half) { return wave_index() % 4 * 16 + lane_index() / 4 + half * 8; }

DEVICE u64 describe(const void *operand, u64 panel_bytes) {
  constexpr u64 EIGHT_ROWS_APART = (1024ull >> 4) << 32, SWIZZLE_128_BYTES = 1ull << 62;
  return (shared_address(operand) & 0x3ffff) >> 4 | panel_bytes >> 4 << 16 | EIGHT_ROWS_APART |
         SWIZZLE_128_BYTES;
}

// Whoever wrote an operand calls this before the barrier that hands it over.
DEVICE void publish_operands() { fence_async_proxy(); }

// sums += a * transpose(b), for one panel of 64 rows and one of WIDTH rows. An instruction's sums must fit in
// the registers that the kernel starts with, so it may take the columns in several PARTS.
template <typename T, int PARTS = 1, int WIDTH>
DEVICE void start_product(Sums<WIDTH> &sums, const void *a, const void *b) {
  constexpr u64 PART_BYTES = u64(WIDTH / PARTS) * 128;
  auto &parts = reinterpret_cast<float(&)[PARTS][WIDTH / PARTS / 2]>(sums.at);
  const u64 a_descriptor = describe(a, 16), b_descriptor = describe(b, 16);
  wgmma_fence();
#pragma unroll
  for (u64 bytes = 0; bytes < 128; bytes += 32)
#pragma unroll
    for (int part = 0; part < PARTS; part++)
      wgmma<T, false>(parts[part], a_descriptor + (bytes >> 4),
                      b_descriptor + ((part * PART_BYTES + bytes) >> 4));
  wgmma_commit();
}

// sums += transpose(a) * b in f16 or bf16, for one panel of 64 rows and WIDTH / 64 such panels in succession.
template <typename T, int WIDTH>
DEVICE void start_transposed_product(Sums<WIDTH> &sums, const void *a, const void *b) {
  static_assert(sizeof(T) == 2 && WIDTH % 64 == 0);
  constexpr u64 PANEL_BYTES = 64ull * 128;
  const u64 a_descriptor = describe(a, PANEL_BYTES), b_descriptor = describe(b, PANEL_BYTES);
  wgmma_fence();
#pragma unroll
  for (u64 bytes = 0; bytes < PANEL_BYTES; bytes += PANEL_BYTES / 4)
    wgmma<T, true>(sums.at, a_descriptor + (bytes >> 4), b_descriptor + (bytes >> 4));
  wgmma_commit();
}

template <int STILL_PENDING> DEVICE void wait_products() { wgmma_wait<STILL_PENDING>(); }

// Waits for every product, after which the sums may be read.
template <int WIDTH> DEVICE void finish_products(Sums<WIDTH> &sums) {
  wgmma_wait<0>();
#pragma unroll
  for (float &sum : sums.at)
    pin_register(sum);
}

} // namespace warpgroup
