// Positions in space, and the one way in which distances between them are rounded.
#pragma once

struct Position {
  float x, y, z;
};

constexpr u32 INFINITY_BITS = 0x7f800000;

DEVICE Position position_at(const float *rows, i64 stride, int row) {
  const float *at = rows + row * stride;
  return {at[0], at[1], at[2]};
}

DEVICE bool is_finite(float x) { return (bits_of(x) & INFINITY_BITS) != INFINITY_BITS; }
DEVICE bool is_finite(const Position &at) { return is_finite(at.x) && is_finite(at.y) && is_finite(at.z); }

DEVICE Position operator-(const Position &a, const Position &b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }

DEVICE float longest_side(const Position &step) {
  return max_number(max_number(magnitude(step.x), magnitude(step.y)), magnitude(step.z));
}

// Nothing is fused, so every backend has the same bits.
DEVICE float squared_length(const Position &step) {
  return unfused_add(unfused_add(unfused_multiply(step.x, step.x), unfused_multiply(step.y, step.y)),
                     unfused_multiply(step.z, step.z));
}
