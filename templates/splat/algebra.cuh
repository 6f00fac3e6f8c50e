// Vectors and matrices of three floats, and the constants of the rasterizer's arithmetic.
#pragma once

[[maybe_unused]] constexpr float LN_2 = 0.6931471806f;
[[maybe_unused]] constexpr float LEAST_LOG_ALPHA = -7.9943534369f; // log2(1 / 255)
[[maybe_unused]] constexpr float INVISIBLE = -16;                  // a log_opacity below that

DEVICE float clamped(float x, float low, float high) { return min_number(max_number(x, low), high); }
DEVICE bool is_finite(float x) { return magnitude(x) <= 3.4028234e38f; }

struct Vec3 {
  float x, y, z;

  static DEVICE Vec3 load(const float *values) { return {values[0], values[1], values[2]}; }
  DEVICE void store(float *values) const { values[0] = x, values[1] = y, values[2] = z; }
  DEVICE void operator+=(Vec3 b) { x += b.x, y += b.y, z += b.z; }
};

DEVICE Vec3 operator+(Vec3 a, Vec3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
DEVICE Vec3 operator-(Vec3 a, Vec3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
DEVICE Vec3 operator*(Vec3 a, Vec3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
DEVICE Vec3 operator*(float a, Vec3 b) { return {a * b.x, a * b.y, a * b.z}; }
DEVICE float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
DEVICE Vec3 cross(Vec3 a, Vec3 b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
DEVICE bool is_finite(Vec3 a) { return is_finite(a.x) && is_finite(a.y) && is_finite(a.z); }

struct Mat3 {
  Vec3 x, y, z; // the rows

  DEVICE void add_outer(Vec3 column, Vec3 row) {
    x += column.x * row, y += column.y * row, z += column.z * row;
  }
};

DEVICE Vec3 operator*(const Mat3 &a, Vec3 column) {
  return {dot(a.x, column), dot(a.y, column), dot(a.z, column)};
}
DEVICE Vec3 operator*(Vec3 row, const Mat3 &a) { return row.x * a.x + row.y * a.y + row.z * a.z; }
DEVICE Mat3 scale_columns(const Mat3 &a, Vec3 factors) {
  return {a.x * factors, a.y * factors, a.z * factors};
}

struct Quat {
  float w;
  Vec3 axis;

  // A rotation only if the quaternion has unit length.
  DEVICE Mat3 matrix() const {
    const auto [x, y, z] = axis;
    return {{1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)},
            {2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)},
            {2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)}};
  }

  // From the gradient of matrix().
  DEVICE Quat gradient(const Mat3 &d) const {
    const Vec3 skew = {d.z.y - d.y.z, d.x.z - d.z.x, d.y.x - d.x.y};
    const float trace = d.x.x + d.y.y + d.z.z;
    return {2 * dot(axis, skew), 2 * (w * skew + d * axis + axis * d - 2 * trace * axis)};
  }
};

DEVICE float dot(Quat a, Quat b) { return a.w * b.w + dot(a.axis, b.axis); }
DEVICE Quat operator*(float a, Quat b) { return {a * b.w, a * b.axis}; }
DEVICE Quat operator-(Quat a, Quat b) { return {a.w - b.w, a.axis - b.axis}; }
