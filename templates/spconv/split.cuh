// f32 products on Hopper's bf16 matrix instructions.
//
// A value is the exact sum of three bf16 parts. Of the nine products of parts, the three smallest come to
// well under a rounding, and are left out. The instructions truncate as they add, so they start from zero for
// every few values and take the largest product last; the running sum is kept by ordinary, rounded
// arithmetic.
//
// Operands are scaled up first, so that no part of even a subnormal value underflows. That leaves one way to
// fail, which the sum shows by not being finite: an operand is infinite or NaN, or is past 2^104, or a
// product is past about 2^80. The template must then take that sum again on plain arithmetic.
#pragma once

// Later and smaller GPUs have the instruction too, but many do six of them slower than the plain product.
J3D_REQUIRE(HAS_WGMMA, "split operands are for Hopper's matrix units");

enum Part { HIGH, MIDDLE, LOW, PARTS };
constexpr float PART_SCALE = 0x1p24f;

DEVICE bool is_finite(float value) { return magnitude(value) <= 0x1.fffffep127f; }

// Sets one word of each part from two values.
template <int WORDS> DEVICE void split_pair(u32 (&parts)[PARTS][WORDS], int word, float first, float second) {
  float rest[] = {first * PART_SCALE, second * PART_SCALE};
#pragma unroll
  for (u32(&part)[WORDS] : parts) {
    part[word] = pack<bf16>(rest);
    rest[0] -= unpack<bf16>(part[word], false);
    rest[1] -= unpack<bf16>(part[word], true);
  }
}

// Calls multiply(a's part, b's part) for all but the largest product, from the smallest.
template <typename Multiply> DEVICE void for_lesser_products(Multiply multiply) {
  multiply(LOW, HIGH);
  multiply(HIGH, LOW);
  multiply(MIDDLE, MIDDLE);
  multiply(MIDDLE, HIGH);
  multiply(HIGH, MIDDLE);
}

DEVICE float add_scaled(float sum, float products) {
  return multiply_add(products, 1 / (PART_SCALE * PART_SCALE), sum);
}
