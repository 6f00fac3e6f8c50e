// Four waves' asynchronous product, sums += a * transpose(b), for a of 64 rows and b of WIDTH rows.
// An operand's row is 64 f16 or bf16 values in shared memory, as eight 16-byte chunks with chunk c of row r
// at position c ^ (r % 8). Its first row is aligned to 1024 bytes.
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

DEVICE u64 describe(const void *operand) {
  constexpr u64 UNUSED_LEADING_OFFSET = 1ull << 16, EIGHT_ROWS_APART = (1024ull >> 4) << 32;
  constexpr u64 SWIZZLE_128_BYTES = 1ull << 62;
  return (shared_address(operand) & 0x3ffff) >> 4 | UNUSED_LEADING_OFFSET | EIGHT_ROWS_APART |
         SWIZZLE_128_BYTES;
}

// Whoever wrote an operand calls this before the barrier that hands it over.
DEVICE void publish_operands() { fence_async_proxy(); }

template <typename T, int WIDTH> DEVICE void start_product(Sums<WIDTH> &sums, const void *a, const void *b) {
  constexpr int SIXTEEN_VALUES = 32 >> 4;
  const u64 a_descriptor = describe(a), b_descriptor = describe(b);
  wgmma_fence();
#pragma unroll
  for (int k = 0; k < 4; k++)
    wgmma<T>(sums.at, a_descriptor + u64(k) * SIXTEEN_VALUES, b_descriptor + u64(k) * SIXTEEN_VALUES);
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
