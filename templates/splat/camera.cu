// Packs cameras from their matrices, where those lie on the device. A thread takes a whole camera.
#include "splat/camera.h"

constexpr double POSE_TOLERANCE = 0.005; // the product of the matrices may have been taken in half precision

constexpr u32 NAN_BITS = 0x7fc00000;

struct Direction {
  double x, y, z;

  DEVICE double dot(const Direction &other) const { return x * other.x + y * other.y + z * other.z; }
  DEVICE Direction cross(const Direction &other) const {
    return {y * other.z - z * other.y, z * other.x - x * other.z, x * other.y - y * other.x};
  }
  DEVICE Direction times(double factor) const { return {x * factor, y * factor, z * factor}; }
  DEVICE Direction minus(const Direction &other) const { return {x - other.x, y - other.y, z - other.z}; }
  DEVICE bool is_near(const Direction &other, double tolerance) const {
    return minus(other).dot(minus(other)) <= tolerance * tolerance * other.dot(other);
  }
};

DEVICE float entry(const SplatMatrix &matrix, int row, int column) {
  return matrix.data[i64(row) * matrix.row_step + i64(column) * matrix.column_step];
}

DEVICE Direction row_of(const SplatMatrix &matrix, int row) {
  return {entry(matrix, row, 0), entry(matrix, row, 1), entry(matrix, row, 2)};
}

// Whether both matrices put the world's origin in one place before the camera.
DEVICE bool has_same_origin(const SplatCameraArgs &args, const float *camera, double zoom) {
  constexpr double ROUNDING = 1e-5; // of a camera at that origin
  const double z = zoom * entry(args.projection, 3, 3);
  const auto across = [&](int i) {
    const double pixels = zoom * entry(args.projection, i, 3) * args.half_size[i];
    return (pixels - z * (camera[14 + i] - args.half_size[i])) / camera[12 + i];
  };
  const Direction projected = {across(0), across(1), z},
                  viewed = {entry(args.view, 0, 3), entry(args.view, 1, 3), entry(args.view, 2, 3)};
  const Direction gap = projected.minus(viewed);
  return projected.is_near(viewed, POSE_TOLERANCE) || gap.dot(gap) <= ROUNDING * ROUNDING;
}

// Each row of the projection is a sum of the view's rows. A view may be scaled, so the share of each is found
// with the normal of the other two.
J3D_KERNEL(splat_pack_camera, SplatCameraArgs, WAVE, 0) {
  follow_previous_launch();
  if (thread_index() != 0)
    return;
  const Direction axes[] = {row_of(args.view, 0), row_of(args.view, 1), row_of(args.view, 2)};
  const Direction &forward = axes[2], clip_w = row_of(args.projection, 3), plane = axes[0].cross(axes[1]);
  const double zoom = forward.dot(forward) / clip_w.dot(forward);
  int misfit =
      zoom > 0 && clip_w.times(zoom).is_near(forward, POSE_TOLERANCE) ? MATRICES_FIT : NOT_A_PERSPECTIVE;

  float camera[20] = {};
#pragma unroll
  for (int i = 0; i < 2; i++) {
    const Direction clip = row_of(args.projection, i), normal = axes[(i + 1) % 3].cross(axes[(i + 2) % 3]);
    const double pixels = args.half_size[i] / clip_w.dot(plane);
    camera[12 + i] = float(clip.dot(normal) * pixels);
    camera[14 + i] = float(clip.dot(plane) * pixels + args.half_size[i]);
    const double skew = clip.dot(axes[(2 - i) % 3].cross(axes[(3 - i) % 3])) / clip.dot(normal);
    if (skew * skew > POSE_TOLERANCE * POSE_TOLERANCE)
      misfit = NOT_A_PERSPECTIVE;
    const Direction slope = clip.minus(forward.times(clip.dot(forward) / forward.dot(forward)));
    if (misfit == MATRICES_FIT &&
        !slope.times(args.tangents[i] * zoom).is_near(axes[i], SPLAT_FIELD_TOLERANCE))
      misfit = TAN_X_MISFITS + i;
  }
  if (!has_same_origin(args, camera, zoom))
    misfit = NOT_A_PERSPECTIVE;
#pragma unroll
  for (int i = 0; i < 9; i++)
    camera[i] = entry(args.view, i / 3, i % 3);
#pragma unroll
  for (int i = 0; i < 3; i++) {
    camera[9 + i] = entry(args.view, i, 3);
    camera[16 + i] = entry(args.position, 0, i);
  }
  if (args.is_strict && misfit == NOT_A_PERSPECTIVE)
    camera[12] = float_of_bits(NAN_BITS);
#pragma unroll
  for (int i = 0; i < 20; i++)
    args.camera[i] = camera[i];
  if (args.misfit)
    *args.misfit = misfit;
}

// A camera leaves these entries out, so a transposed or skewed matrix would render as some other camera.
DEVICE bool is_pinhole(const float *view, const float *lens) {
  constexpr float ROUNDING = 1e-4f; // what inverting or composing matrices may leave in place of a zero
  constexpr float SKEW = 1e-3f;     // calibrations leave that much, and it moves a point by under a pixel
  const float zeros[] = {view[12], view[13], view[14], lens[6], lens[7], 0 * view[15], 0 * lens[8]};
  bool fits = magnitude(lens[1]) + magnitude(lens[3]) <= SKEW * magnitude(lens[0]);
#pragma unroll
  for (const float zero : zeros)
    fits &= magnitude(zero) <= ROUNDING;
  return fits;
}

J3D_KERNEL(splat_pack_pinholes, SplatPinholeArgs, WAVE, 0) {
  follow_previous_launch();
  const i64 index = global_thread_index(WAVE);
  if (index >= args.count)
    return;
  const SplatMatrix view = {args.views + 16 * index, 4, 1};
  const float *lens = args.lenses + 9 * index;
  float *camera = args.cameras + 20 * index;
  const Direction axes[] = {row_of(view, 0), row_of(view, 1), row_of(view, 2)};
  Direction position = {}; // a view may be scaled, so its transpose is not its inverse
#pragma unroll
  for (int i = 0; i < 3; i++) {
    const Direction normal = axes[(i + 1) % 3].cross(axes[(i + 2) % 3]);
    position = position.minus(normal.times(entry(view, i, 3) / normal.dot(axes[i])));
    camera[9 + i] = entry(view, i, 3);
  }
#pragma unroll
  for (int i = 0; i < 9; i++)
    camera[i] = entry(view, i / 3, i % 3);
  camera[12] = is_pinhole(view.data, lens) ? lens[0] : float_of_bits(NAN_BITS);
  camera[13] = lens[4], camera[14] = lens[2], camera[15] = lens[5];
  camera[16] = float(position.x), camera[17] = float(position.y), camera[18] = float(position.z),
  camera[19] = 0;
}
