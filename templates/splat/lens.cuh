// The camera models beside the pinhole, which projection.cuh has. Each takes a point in the camera's frame to
// an image of unit focal length, and its Jacobian needs no limit.
#pragma once

J3D_CHOICE(CAMERA_MODEL, 0, 1, 2);

#include "splat/algebra.cuh"

enum { PINHOLE, ORTHO, FISHEYE };

// Arrays of two are for the image's x and y.
struct Orthographic {
  float place[2];
  Vec3 jacobian[2] = {{1, 0, 0}, {0, 1, 0}};

  DEVICE explicit Orthographic(Vec3 point) : place{point.x, point.y} {}

  // The gradient of the point, from that of the Jacobian.
  DEVICE Vec3 through_jacobian(const Vec3 (&)[2]) const { return {}; }
};

// The distance from the image's centre is the angle from the axis. On the unit sphere, with r = hypot(x, y),
// the place is (x, y) times stretch = angle / r. Its derivative by r is r * bend, and that of bend is
// r * second_bend. Both would cancel near the axis, so there they are series.
struct Fisheye {
  float place[2];
  Vec3 jacobian[2];

  DEVICE explicit Fisheye(Vec3 point)
      : inverse_distance(1 / square_root(dot(point, point))), direction(inverse_distance * point) {
    const auto [x, y, z] = direction;
    const float rr = x * x + y * y, stretch = angle_over_sine(rr, z);
    const bool is_near_axis = rr < 0.01f;
    bend = is_near_axis ? -2 / 3.0f - rr * (0.2f + 3 / 28.0f * rr) : (z - stretch) / rr;
    second_bend = is_near_axis ? 1.6f + 4 / 7.0f * rr : -(2 * z + 3 * bend) / rr;
    place[0] = stretch * x, place[1] = stretch * y;
    jacobian[0] = inverse_distance * Vec3{stretch + bend * x * x, bend * x * y, -x};
    jacobian[1] = inverse_distance * Vec3{bend * x * y, stretch + bend * y * y, -y};
  }

  DEVICE Vec3 through_jacobian(const Vec3 (&of)[2]) const {
    const auto [x, y, z] = direction;
    const float trace = of[0].x + of[1].y, mixed = of[0].y + of[1].x;
    const float quadratic = of[0].x * x * x + mixed * x * y + of[1].y * y * y,
                linear = of[0].z * x + of[1].z * y;
    const float radial = bend * trace + second_bend * quadratic + 2 * linear;
    return inverse_distance * inverse_distance *
           Vec3{radial * x + bend * (2 * of[0].x * x + mixed * y) - of[0].z,
                radial * y + bend * (2 * of[1].y * y + mixed * x) - of[1].z,
                2 * (quadratic + linear * z) - trace};
  }

private:
  // Up to a right angle. A quarter of that has a tangent of 0.41, where nine terms of the arctangent suffice.
  static DEVICE float angle_over_sine(float squared_sine, float cosine) {
    const float tangent_over_sine = 1 / (1 + cosine + square_root(2 + 2 * cosine));
    const float squared_tangent = squared_sine * tangent_over_sine * tangent_over_sine;
    float series = 0;
#pragma unroll
    for (int power = 17; power > 0; power -= 2)
      series = 1 / float(power) - squared_tangent * series;
    return 4 * tangent_over_sine * series;
  }

  float inverse_distance;
  Vec3 direction;
  float bend, second_bend;
};

DEVICE auto lens_at(Vec3 point) {
  if constexpr (CAMERA_MODEL == FISHEYE)
    return Fisheye(point);
  else
    return Orthographic(point);
}
