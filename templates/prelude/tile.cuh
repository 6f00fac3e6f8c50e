// One wave's product of 16 x 16 sums, sums += a * transpose(b), on whichever matrix instruction the target
// has. Both operands are 16 rows of 32 bytes of Element, which the template declares first. They come from
// shared memory through a function that gives the address of (row, column), in which each 16 bytes are
// contiguous and aligned.
#pragma once

J3D_REQUIRE(HAS_MMA_SYNC || HAS_MFMA, "the target has no matrix instruction");
J3D_REQUIRE(HAS_MMA_DEEP || sizeof(Element) == 2, "the target has no TF32 product");
J3D_REQUIRE(HAS_MMA_DEEP || HAS_MFMA || same_type(Element, f16), "the target has no bf16 product");

#include "prelude/vendor/matrix.cuh"

namespace tile {

constexpr int SIZE = 16;
constexpr int DEPTH = 32 / sizeof(Element);
constexpr int SUMS_PER_LANE = SIZE * SIZE / WAVE;

struct Operand {
  u32 registers[SUMS_PER_LANE / 2];
};
struct Sums {
  float at[SUMS_PER_LANE];
};

#if HAS_MFMA

DEVICE int sum_row(int i) { return lane_index() / 16 * 4 + i; }
DEVICE int sum_column(int) { return lane_index() % 16; }

template <typename Address> DEVICE Operand load(Address address) {
  const auto words =
      *reinterpret_cast<const Vector<u32, 2> *>(address(lane_index() % 16, lane_index() / 16 * 4));
  return {{words.at[0], words.at[1]}};
}

template <typename Address> DEVICE Operand load_transposed(Address address) {
  Operand operand = {};
#pragma unroll
  for (int i = 0; i < 4; i++)
    operand.registers[i / 2] |= u32(address(lane_index() / 16 * 4 + i, lane_index() % 16)->bits)
                                << i % 2 * 16;
  return operand;
}

DEVICE void multiply_add(Sums &sums, const Operand &a, const Operand &b) {
  mfma_16x16x16<Element>(sums.at, a.registers, b.registers);
}

#else

DEVICE int sum_row(int i) { return lane_index() / 4 + i / 2 % 2 * 8; }
DEVICE int sum_column(int i) { return lane_index() % 4 * 2 + i % 2 + i / 4 * 8; }

template <typename Address> DEVICE Operand load(Address address) {
  Operand operand;
  ldmatrix_x4<false>(operand.registers, address(lane_index() % 16, lane_index() / 16 * DEPTH / 2));
  return operand;
}

// From DEPTH rows of 16 values.
template <typename Address> DEVICE Operand load_transposed(Address address) {
  const int lane = lane_index();
  Operand operand;
  if constexpr (sizeof(Element) == 2)
    ldmatrix_x4<true>(operand.registers, address(lane % 8 + lane / 16 * 8, lane & 8));
  else
#pragma unroll
    for (int i = 0; i < 4; i++)
      operand.registers[i] = bits_of(to_float(*address(lane % 4 + i / 2 * 4, lane / 4 + i % 2 * 8)));
  return operand;
}

// The left or right half of a product, on registers. Lane 4r + q holds word q of each half of a row: in `a`
// of rows r and r + 8 in turn, in `b` of row r.
DEVICE void multiply_add_half(float *sums, const u32 (&a)[4], const u32 (&b)[2]) {
#if HAS_MMA_DEEP
  mma_deep<Element>(sums, a, b);
#else
  mma_m16n8k8(sums, {a[0], a[1]}, b[0]);
  mma_m16n8k8(sums, {a[2], a[3]}, b[1]);
#endif
}

DEVICE void multiply_add(Sums &sums, const Operand &a, const Operand &b) {
  multiply_add_half(sums.at, a.registers, {b.registers[0], b.registers[2]});
  multiply_add_half(sums.at + 4, a.registers, {b.registers[1], b.registers[3]});
}

#endif

} // namespace tile
