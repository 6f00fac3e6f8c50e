// A step of a warpgroup's product on split operands, of which the first is in registers. A step is DEPTHS
// instructions deep.
#pragma once

#include "prelude/warpgroup.cuh"
#include "spconv/split.cuh"

constexpr int DEPTHS = 2;

template <int WIDTH> struct SplitProducts {
  static constexpr int STAGES_IN_USE = 1;
  warpgroup::Sums<WIDTH> products;
  u32 own_parts[DEPTHS][PARTS][4];
  int turn; // which of two places the second operand's low parts are in

  // Takes the descriptors of the second operand's parts, and the bytes from one depth to the next.
  template <bool TRANSPOSED, int DEPTH_BYTES> DEVICE void start_products(const u64 (&parts)[PARTS]) {
    bool is_first = true;
    const auto multiply = [&](Part own, Part other) {
#pragma unroll
      for (int depth = 0; depth < DEPTHS; depth++, is_first = false)
        wgmma_from_registers<TRANSPOSED>(products.at, own_parts[depth][own],
                                         parts[other] + (depth * DEPTH_BYTES >> 4), is_first);
    };
#pragma unroll
    for (int i = 0; i < DEPTHS * PARTS * 4; i++)
      pin_register(own_parts[i / 4 / PARTS][i / 4 % PARTS][i % 4]);
    wgmma_fence();
    for_lesser_products(multiply);
    multiply(HIGH, HIGH);
    wgmma_commit();
  }

  DEVICE void add_products_to(warpgroup::Sums<WIDTH> &sums) {
    warpgroup::finish_products(products);
#pragma unroll
    for (int i = 0; i < WIDTH / 2; i++)
      sums.at[i] = add_scaled(sums.at[i], products.at[i]);
  }

  DEVICE void drain() {}
};
