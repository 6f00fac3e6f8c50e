// What stands for prelude/tile.cuh to take the products of split.cuh on mma.sync, for transposed operands.
#pragma once

#include "spconv/split.cuh"

#include "prelude/vendor/matrix.cuh"

namespace tile {

constexpr int SIZE = 16, DEPTH = 16, SUMS_PER_LANE = 8;

enum Side { LEFT, RIGHT };

// Lane 4r + q holds four values each of rows r and r + 8: the even words are the former's. Which of the DEPTH
// they are is the same in both operands, and nothing else matters to a sum.
struct Operand {
  u32 words[PARTS][4];
};

struct Sums {
  float at[SUMS_PER_LANE];
};

DEVICE int sum_row(int i) { return lane_index() / 4 + (i & 2) * 4; }
DEVICE int sum_column(int i) { return lane_index() % 4 * 2 + (i & 1) + (i & 4) * 2; }

// A lane's two rows are neighbouring columns, which it reads together.
template <int COUNT> DEVICE int transposed_column(int which, int row) {
  return which * SIZE + row % 8 * 2 + row / 8;
}

template <Side, int COUNT, typename Address> DEVICE Operand load_transposed(int which, Address address) {
  using Two = Vector<float, 2>;
  const int column = transposed_column<COUNT>(which, lane_index() / 4);
  Operand operand;
#pragma unroll
  for (int word = 0; word < 4; word += 2) {
    const int k = word * 4 + lane_index() % 4;
    const Two first = *reinterpret_cast<const Two *>(address(k, column)),
              second = *reinterpret_cast<const Two *>(address(k + 4, column));
    split_pair(operand.words, word, first.at[0], second.at[0]);
    split_pair(operand.words, word + 1, first.at[1], second.at[1]);
  }
  return operand;
}

DEVICE void multiply_add(Sums &sums, const Operand &a, const Operand &b) {
  float scaled[SUMS_PER_LANE] = {};
  const auto add_product = [&](Part of_a, Part of_b) {
    mma_deep<bf16>(scaled, a.words[of_a], {b.words[of_b][0], b.words[of_b][2]});
    mma_deep<bf16>(scaled + 4, a.words[of_a], {b.words[of_b][1], b.words[of_b][3]});
  };
  for_lesser_products(add_product);
  add_product(HIGH, HIGH);
#pragma unroll
  for (int i = 0; i < SUMS_PER_LANE; i++)
    sums.at[i] = add_scaled(sums.at[i], scaled[i]);
}

} // namespace tile
