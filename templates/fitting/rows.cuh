// A Gaussian's rows, as vectors.
#pragma once
#include "splat/algebra.cuh"

DEVICE Vec3 vector_at(const j3d_tensor &tensor, i64 row) {
  return Vec3::load(tensor_row<float>(tensor, row));
}

// What makes a vector's length 1. A vector of zeros stays so.
DEVICE float inverse_length(float squared) { return squared == 0 ? 0 : 1 / square_root(squared); }

struct Rotation {
  Quat unit;
  float shrink;
};

DEVICE Rotation rotation_at(const j3d_tensor &quats, i64 row) {
  const float *values = tensor_row<float>(quats, row);
  const Quat quat = {values[0], Vec3::load(values + 1)};
  const float shrink = inverse_length(dot(quat, quat));
  return {shrink * quat, shrink};
}
