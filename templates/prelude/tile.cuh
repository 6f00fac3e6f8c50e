// One wave's product of 16 x 16 sums, sums += a * transpose(b), on whichever matrix instruction the target
// has. Both operands are 16 rows of 32 bytes of Element, which the template declares first. They come from
// shared memory through a function that gives the address of (row, column), in which each 16 bytes are
// contiguous and aligned.
//
// load_transposed<SIDE, COUNT>(which, ...) gives one of the COUNT operands in DEPTH rows of 16 * COUNT
// values, and transposed_column<COUNT>(which, row) says which column became each of its rows. A load is told
// which side of the product it is for, since mma.sync wants their registers in different orders.
#pragma once

J3D_REQUIRE(HAS_MMA_SYNC + HAS_MFMA + HAS_WMMA + HAS_WMMA_PACKED > 0, "the target has no matrix instruction");
J3D_REQUIRE(HAS_MFMA || !same_type(Element, f32), "the target has no f32 product");
J3D_REQUIRE(HAS_MFMA || HAS_MMA_DEEP || !same_type(Element, tf32), "the target has no TF32 product");
J3D_REQUIRE(HAS_MMA_DEEP || !HAS_MMA_SYNC || !same_type(Element, bf16), "the target has no bf16 product");

#include "prelude/vendor/matrix.cuh"

namespace tile {

constexpr int SIZE = 16;
constexpr int DEPTH = 32 / sizeof(Element);
constexpr int SUMS_PER_LANE = SIZE * SIZE / WAVE;
constexpr int OPERAND_WORDS = HAS_WMMA ? 8 : SUMS_PER_LANE / 2; // there, each half of a wave has it all

enum Side { LEFT, RIGHT };

struct Operand {
  u32 registers[OPERAND_WORDS];
};
struct Sums {
  float at[SUMS_PER_LANE];
};

#if !HAS_MMA_SYNC

// On AMD a lane takes a run of row `lane % 16`. Some instructions number the values of a row differently, but
// in both operands alike, which changes no sum.
constexpr int PER_WORD = 4 / sizeof(Element), RUN = OPERAND_WORDS * PER_WORD;
DEVICE int run_start() { return lane_index() / 16 * RUN % DEPTH; }

DEVICE int sum_row(int i) {
  return HAS_WMMA ? 2 * i + lane_index() / 16 : lane_index() / 16 * SUMS_PER_LANE + i;
}
DEVICE int sum_column(int) { return lane_index() % 16; }

template <Side, typename Address> DEVICE Operand load(Address address) {
  constexpr int WORDS = OPERAND_WORDS < 4 ? OPERAND_WORDS : 4;
  Operand operand;
#pragma unroll
  for (int first = 0; first < OPERAND_WORDS; first += WORDS) {
    const auto words = *reinterpret_cast<const Vector<u32, WORDS> *>(
        address(lane_index() % 16, run_start() + first * PER_WORD));
#pragma unroll
    for (int i = 0; i < WORDS; i++)
      operand.registers[first + i] = words.at[i];
  }
  return operand;
}

// Operands take their columns in turn, so that a lane reads whole words, and the same ones for two of them.
template <int COUNT> DEVICE int transposed_column(int which, int row) { return row * COUNT + which; }

template <Side, int COUNT, typename Address> DEVICE Operand load_transposed(int which, Address address) {
  constexpr int TOGETHER = COUNT % PER_WORD ? 1 : PER_WORD;
  const int column = transposed_column<COUNT>(which - which % TOGETHER, lane_index() % 16);
  Operand operand = {};
#pragma unroll
  for (int i = 0; i < RUN; i++) {
    const Element *values = address(run_start() + i, column);
    const u32 word = TOGETHER == PER_WORD ? *reinterpret_cast<const u32 *>(values)
                                          : *reinterpret_cast<const u16 *>(values);
    operand.registers[i / PER_WORD] |=
        PER_WORD == 1 ? word : (word >> which % TOGETHER * 16 & 0xffff) << i % 2 * 16;
  }
  return operand;
}

DEVICE void multiply_add(Sums &sums, const Operand &a, const Operand &b) {
#if HAS_MFMA
  if constexpr (sizeof(Element) == 2) {
    mfma_16x16x16<Element>(sums.at, a.registers, b.registers);
  } else { // in full precision, for TF32 too
    mfma_16x16x4(sums.at, a.registers[0], b.registers[0]);
    mfma_16x16x4(sums.at, a.registers[1], b.registers[1]);
  }
#else
  wmma_16x16x16<Element>(sums.at, a.registers, b.registers);
#endif
}

#else

DEVICE int sum_row(int i) { return lane_index() / 4 + i / 2 % 2 * 8; }
DEVICE int sum_column(int i) { return lane_index() % 4 * 2 + i % 2 + i / 4 * 8; }

// Each register holds a quarter of an operand: eight rows, and half the depth.
template <Side SIDE> DEVICE int first_row_of(int quarter) {
  return (SIDE == LEFT ? quarter % 2 : quarter / 2) * 8;
}
template <Side SIDE> DEVICE int first_depth_of(int quarter) {
  return (SIDE == LEFT ? quarter / 2 : quarter % 2) * (DEPTH / 2);
}

template <Side SIDE, typename Address> DEVICE Operand load(Address address) {
  const int quarter = lane_index() / 8;
  Operand operand;
  ldmatrix_x4<false>(operand.registers,
                     address(first_row_of<SIDE>(quarter) + lane_index() % 8, first_depth_of<SIDE>(quarter)));
  return operand;
}

template <int COUNT> DEVICE int transposed_column(int which, int row) { return which * SIZE + row; }

template <Side SIDE, int COUNT, typename Address> DEVICE Operand load_transposed(int which, Address address) {
  const int lane = lane_index(), first = which * SIZE;
  Operand operand;
  if constexpr (sizeof(Element) == 2)
    ldmatrix_x4<true>(operand.registers, address(first_depth_of<SIDE>(lane / 8) + lane % 8,
                                                 first + first_row_of<SIDE>(lane / 8)));
  else
#pragma unroll
    for (int i = 0; i < 4; i++)
      operand.registers[i] = bits_of(
          to_float(*address(first_depth_of<SIDE>(i) + lane % 4, first + first_row_of<SIDE>(i) + lane / 4)));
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
  multiply_add_half(sums.at, a.registers, {b.registers[0], b.registers[1]});
  multiply_add_half(sums.at + 4, a.registers, {b.registers[2], b.registers[3]});
}

#endif

} // namespace tile
