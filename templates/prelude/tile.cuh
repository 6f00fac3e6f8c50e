// One wave's 16 x 16 x 16 product, sums += a * transpose(b), on whichever matrix instruction the target has.
// Both operands are 16 rows of 16 f16 or bf16 values in shared memory. To load one, every lane passes the
// address of the element at (operand_row(), operand_column()); each run of 8 values must be 16-byte aligned.
#pragma once

J3D_REQUIRE(HAS_MMA_SYNC || HAS_MFMA, "the target has no matrix instruction");

#include "prelude/vendor/matrix.cuh"

namespace tile {

constexpr int SIZE = 16;
constexpr int SUMS_PER_LANE = SIZE * SIZE / WAVE;

struct Operand {
  u32 registers[SUMS_PER_LANE / 2];
};
struct Sums {
  float at[SUMS_PER_LANE];
};

DEVICE int operand_row() { return lane_index() % 16; }

#if HAS_MFMA

DEVICE int operand_column() { return lane_index() / 16 * 4; }
DEVICE int sum_row(int i) { return lane_index() / 16 * 4 + i; }
DEVICE int sum_column(int) { return lane_index() % 16; }

DEVICE Operand load(const void *element) {
  const auto four_values = *static_cast<const Vector<u32, 2> *>(element);
  return {{four_values.at[0], four_values.at[1]}};
}

template <typename T> DEVICE void multiply_add(Sums &sums, const Operand &a, const Operand &b) {
  mfma_16x16x16<T>(sums.at, a.registers, b.registers);
}

#else

DEVICE int operand_column() { return lane_index() / 16 * 8; }
DEVICE int sum_row(int i) { return lane_index() / 4 + i / 2 % 2 * 8; }
DEVICE int sum_column(int i) { return lane_index() % 4 * 2 + i % 2 + i / 4 * 8; }

DEVICE Operand load(const void *element) {
  Operand operand;
  ldmatrix_x4(operand.registers, element);
  return operand;
}

template <typename T> DEVICE void multiply_add(Sums &sums, const Operand &a, const Operand &b) {
  mma_m16n8k16<T>(sums.at, a.registers, {b.registers[0], b.registers[2]});
  mma_m16n8k16<T>(sums.at + 4, a.registers, {b.registers[1], b.registers[3]});
}

#endif

} // namespace tile
