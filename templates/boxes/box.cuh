// What all kernels for boxes share.
#pragma once

#include "boxes/rows.h"

// A box with a larger value is empty, so that no volume overflows.
constexpr f32 LARGEST_BOX_VALUE = 1e12f;

template <typename T> DEVICE T *row_of(const Rows &rows, i64 row) {
  return static_cast<T *>(rows.data) + row * rows.stride;
}

DEVICE f32 not_a_number() { return float_of_bits(0x7fc00000); }

struct Direction {
  f32 cosine, sine;
};

// Summed in f64 and rounded once, so that every backend agrees. The vendors' sinf would also need a stack.
DEVICE Direction direction_of(f32 heading) {
  constexpr f64 QUARTER_TURN_HIGH = 1.57079632673412561417, QUARTER_TURN_LOW = 6.07710050650619224932e-11;
  if (!(magnitude(heading) <= LARGEST_BOX_VALUE))
    return {not_a_number(), not_a_number()};
  const i64 quarters =
      i64(heading * (1 / (QUARTER_TURN_HIGH + QUARTER_TURN_LOW)) + (heading < 0 ? -0.5 : 0.5));
  const f64 angle = heading - f64(quarters) * QUARTER_TURN_HIGH - f64(quarters) * QUARTER_TURN_LOW;
  f64 even_terms = 1, odd_terms = 1;
#pragma unroll
  for (int power = 16; power > 0; power -= 2) {
    even_terms = 1 - even_terms * (angle * angle * (1.0 / (power * (power - 1))));
    odd_terms = 1 - odd_terms * (angle * angle * (1.0 / (power * (power + 1))));
  }
  const f32 cosine = f32(even_terms), sine = f32(odd_terms * angle);
  const Direction turned = quarters & 1 ? Direction{-sine, cosine} : Direction{cosine, sine};
  return quarters & 2 ? Direction{-turned.cosine, -turned.sine} : turned;
}
