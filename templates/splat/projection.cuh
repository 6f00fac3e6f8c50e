// From a Gaussian in the world to an ellipse on the screen. The backward pass computes it again.
#pragma once

J3D_CHOICE(GSPLAT, 0, 1); // whose convention: Inria's or gsplat's

#include "splat/access.cuh"
#include "splat/camera.h"
#include "splat/lens.cuh"

struct Camera {
  Mat3 rotation;
  Vec3 translation;
  float focal[2], centre[2];
  Vec3 position;

  DEVICE Camera(const SplatArgs &args, int index) {
    const float *row = row_of(args.scene.cameras, index);
    rotation = {Vec3::load(row), Vec3::load(row + 3), Vec3::load(row + 6)};
    translation = Vec3::load(row + 9);
    focal[0] = row[12], focal[1] = row[13];
    centre[0] = row[14], centre[1] = row[15];
    position = Vec3::load(row + 16);
  }

  // Inria takes the Jacobian's focal lengths from a field of view, which need not be the camera's.
  DEVICE bool is_loose(const SplatArgs &args, int axis) const {
    const float stated = args.stated_focal[axis];
    return !GSPLAT && stated > 0 &&
           magnitude(magnitude(focal[axis]) - stated) > float(SPLAT_FIELD_TOLERANCE) * stated;
  }

  DEVICE float jacobian_focal(const SplatArgs &args, int axis) const {
    return !is_loose(args, axis) ? focal[axis]
           : focal[axis] < 0     ? -args.stated_focal[axis]
                                 : args.stated_focal[axis];
  }

  DEVICE bool is_valid(bool needs_position) const {
    return is_finite(rotation.x) && is_finite(rotation.y) && is_finite(rotation.z) &&
           is_finite(translation) && is_finite(Vec3{focal[0], 1 / focal[0], centre[0]}) &&
           is_finite(Vec3{focal[1], 1 / focal[1], centre[1]}) && (!needs_position || is_finite(position));
  }

  // Its rounding is fixed, since z decides the order.
  DEVICE Vec3 view(Vec3 point) const {
    const auto along = [&](Vec3 axis, float offset) {
      return multiply_add(axis.x, point.x,
                          multiply_add(axis.y, point.y, multiply_add(axis.z, point.z, offset)));
    };
    return {along(rotation.x, translation.x), along(rotation.y, translation.y),
            along(rotation.z, translation.z)};
  }
};

DEVICE bool is_between_planes(const SplatArgs &args, float z) {
  return (GSPLAT ? z >= args.near_plane : z > args.near_plane) && z <= args.far_plane;
}

struct Gaussian {
  Vec3 mean;
  float opacity;
  bool has_covariance;
  Mat3 shape; // the covariance, or else its factor: the rotation times the scales
  Vec3 scales = {};
  Quat quat = {};
  float inverse_norm = 1; // that the quaternion was multiplied by

  DEVICE Gaussian(const SplatArgs &args, int index)
      : mean(Vec3::load(row_of(args.scene.means, index))), opacity(*row_of(args.scene.opacities, index)),
        has_covariance(args.scene.covariances.data) {
    if (has_covariance) {
      const float *upper = row_of(args.scene.covariances, index);
      shape = {Vec3::load(upper), {upper[1], upper[3], upper[4]}, {upper[2], upper[4], upper[5]}};
      return;
    }
    const float *components = row_of(args.scene.quats, index);
    scales = args.scale_modifier * Vec3::load(row_of(args.scene.scales, index));
    quat = {components[0], Vec3::load(components + 1)};
    if (GSPLAT) {
      inverse_norm = 1 / square_root(dot(quat, quat));
      quat = inverse_norm * quat;
    }
    shape = scale_columns(quat.matrix(), scales);
  }
};

// Arrays of two are for the screen's x and y.
struct Projection {
  static constexpr float LEAST_SHARPNESS = 2.5e-5f;

  float z, inverse_z;
  float slope[2];   // the centre at unit focal length: for a pinhole, x / z and y / z
  float limited[2]; // a pinhole's, kept near the screen for the Jacobian
  float centre[2];
  Vec3 to_screen[2]; // the Jacobian times the camera's rotation
  Vec3 spread[2];    // that times the Gaussian's shape
  float xx, xy, yy;  // the covariance before the low-pass filter
  float unfiltered_determinant, determinant;
  float sharpness = 0; // with antialiasing, the ratio of the two determinants
  float opacity;

  DEVICE Projection(const SplatArgs &args, const Camera &camera, const Gaussian &gaussian) {
    const Vec3 point = camera.view(gaussian.mean);
    z = point.z;
    inverse_z = 1 / z;
#pragma unroll
    for (int axis = 0; axis < 2; axis++) {
      if constexpr (CAMERA_MODEL == PINHOLE)
        through_pinhole(args, camera, point, axis);
      else
        through_lens(camera, point, axis);
      centre[axis] = camera.focal[axis] * slope[axis] + (camera.centre[axis] - 0.5f);
      spread[axis] = to_screen[axis] * gaussian.shape;
    }
    xx = dot(spread[0], gaussian.has_covariance ? to_screen[0] : spread[0]);
    xy = dot(spread[0], gaussian.has_covariance ? to_screen[1] : spread[1]);
    yy = dot(spread[1], gaussian.has_covariance ? to_screen[1] : spread[1]);
    const Vec3 normal = cross(spread[0], spread[1]); // its square does not cancel for a long, thin Gaussian
    unfiltered_determinant = gaussian.has_covariance ? xx * yy - xy * xy : dot(normal, normal);
    determinant = unfiltered_determinant + args.low_pass * (xx + yy + args.low_pass);
    opacity = gaussian.opacity;
    if (args.antialiasing) {
      sharpness = unfiltered_determinant / determinant;
      opacity *= square_root(max_number(sharpness, LEAST_SHARPNESS));
    }
  }

  // Without its place.
  DEVICE SplatShape shape(const SplatArgs &args) const {
    const float c = square_root(0.5f / LN_2 / (yy + args.low_pass));
    const float b_per_xy = -c / square_root(determinant);
    return {0, 0, -b_per_xy * (yy + args.low_pass), b_per_xy * xy, c, quick_log2(opacity), 0, 0};
  }

  // The centre less `origin`, with what f32 lost of it put back. At 1e-4 of a pixel, that would move enough
  // pixels across the edges of small splats to show in their gradients. A fisheye's stays as it is.
  DEVICE float centre_from(int origin, int axis, const Camera &camera, Vec3 mean) const {
    const auto along = [&](Vec3 row, float offset) {
      return double(offset) + double(row.x) * mean.x + double(row.y) * mean.y + double(row.z) * mean.z;
    };
    const double across = axis ? along(camera.rotation.y, camera.translation.y)
                               : along(camera.rotation.x, camera.translation.x);
    const float lost =
        CAMERA_MODEL == PINHOLE
            ? float(across - slope[axis] * along(camera.rotation.z, camera.translation.z)) * inverse_z
        : CAMERA_MODEL == ORTHO ? float(across - slope[axis])
                                : 0;
    return multiply_add(camera.focal[axis], slope[axis], camera.centre[axis] - (float(origin) + 0.5f)) +
           camera.focal[axis] * lost;
  }

private:
  DEVICE void through_pinhole(const SplatArgs &args, const Camera &camera, Vec3 point, int axis) {
    const float extent = float(axis ? args.height : args.width), focal = camera.jacobian_focal(args, axis);
    const float middle = GSPLAT ? 0.5f * extent - camera.centre[axis] : 0,
                per_pixel = quick_reciprocal(focal);
    slope[axis] = (axis ? point.y : point.x) * inverse_z;
    const float reach = 0.65f * extent * magnitude(per_pixel); // a negative focal length mirrors the image
    limited[axis] = clamped(slope[axis], middle * per_pixel - reach, middle * per_pixel + reach);
    to_screen[axis] = focal * inverse_z *
                      ((axis ? camera.rotation.y : camera.rotation.x) - limited[axis] * camera.rotation.z);
  }

  DEVICE void through_lens(const Camera &camera, Vec3 point, int axis) {
    const auto lens = lens_at(point);
    slope[axis] = lens.place[axis];
    to_screen[axis] = camera.focal[axis] * (lens.jacobian[axis] * camera.rotation);
  }
};
