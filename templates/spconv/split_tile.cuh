// What stands for prelude/tile.cuh to take f32 products on the bf16 instruction of mma.sync.
//
// A value is the exact sum of three bf16 parts. Of the nine products of parts, the three smallest come to
// well under a rounding, and are left out. The instruction truncates as it adds, so it starts from zero for
// every DEPTH values and takes the largest product last; the running sum is kept by ordinary, rounded
// arithmetic.
//
// Operands are scaled up first, so that no part of even a subnormal value underflows. That leaves one way to
// fail, which the sum shows by not being finite: an operand is infinite or NaN, or is past 2^104, or a
// product is past about 2^80. The template must then take that sum again on plain arithmetic.
#pragma once

// Later and smaller GPUs have the instruction too, but many do six of them slower than the plain product.
J3D_REQUIRE(HAS_WGMMA, "split operands are for Hopper's matrix units");

#include "prelude/vendor/matrix.cuh"

DEVICE bool is_finite(float value) { return magnitude(value) <= 0x1.fffffep127f; }

namespace tile {

constexpr int SIZE = 16, DEPTH = 16, SUMS_PER_LANE = 8;
constexpr float SCALE = 0x1p24f;
enum Part { HIGH, MIDDLE, LOW, PARTS };

// Lane 4r + q holds four values each of rows r and r + 8: the even words are the former's. Which of the DEPTH
// they are is the same in both operands, and nothing else matters to a sum.
struct Operand {
  u32 words[PARTS][4];

  DEVICE void set(int word, float first, float second) {
    float rest[] = {first * SCALE, second * SCALE};
#pragma unroll
    for (u32(&part)[4] : words) {
      part[word] = pack<bf16>(rest);
      rest[0] -= unpack<bf16>(part[word], false);
      rest[1] -= unpack<bf16>(part[word], true);
    }
  }
};

struct Sums {
  float at[SUMS_PER_LANE];
};

DEVICE int sum_row(int i) { return lane_index() / 4 + (i & 2) * 4; }
DEVICE int sum_column(int i) { return lane_index() % 4 * 2 + (i & 1) + (i & 4) * 2; }

template <typename Address> DEVICE Operand load(Address address) {
  u32 first[4], second[4];
  ldmatrix_x4<false>(first, address(lane_index() % 16, lane_index() / 16 * 4));
  ldmatrix_x4<false>(second, address(lane_index() % 16, lane_index() / 16 * 4 + DEPTH / 2));
  Operand operand;
#pragma unroll
  for (int word = 0; word < 4; word++)
    operand.set(word, float_of_bits(first[word]), float_of_bits(second[word]));
  return operand;
}

// A lane's two rows are neighbouring columns, which it reads together.
template <int COUNT> DEVICE int transposed_column(int which, int row) {
  return which * SIZE + row % 8 * 2 + row / 8;
}

template <int COUNT, typename Address> DEVICE Operand load_transposed(int which, Address address) {
  using Two = Vector<float, 2>;
  const int column = transposed_column<COUNT>(which, lane_index() / 4);
  Operand operand;
#pragma unroll
  for (int word = 0; word < 4; word += 2) {
    const int k = word * 4 + lane_index() % 4;
    const Two first = *reinterpret_cast<const Two *>(address(k, column)),
              second = *reinterpret_cast<const Two *>(address(k + 4, column));
    operand.set(word, first.at[0], second.at[0]);
    operand.set(word + 1, first.at[1], second.at[1]);
  }
  return operand;
}

DEVICE void multiply_add(Sums &sums, const Operand &a, const Operand &b) {
  float scaled[SUMS_PER_LANE] = {};
  const auto add_product = [&](Part of_a, Part of_b) {
    mma_deep<bf16>(scaled, a.words[of_a], {b.words[of_b][0], b.words[of_b][2]});
    mma_deep<bf16>(scaled + 4, a.words[of_a], {b.words[of_b][1], b.words[of_b][3]});
  };
  add_product(LOW, HIGH);
  add_product(HIGH, LOW);
  add_product(MIDDLE, MIDDLE);
  add_product(MIDDLE, HIGH);
  add_product(HIGH, MIDDLE);
  add_product(HIGH, HIGH);
#pragma unroll
  for (int i = 0; i < SUMS_PER_LANE; i++)
    sums.at[i] = ::multiply_add(scaled[i], 1 / (SCALE * SCALE), sums.at[i]);
}

} // namespace tile
