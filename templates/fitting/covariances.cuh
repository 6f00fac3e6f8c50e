// Covariances as M M', where M's columns are the Gaussian's scaled axes. A thread takes a Gaussian.
#pragma once
#include "fitting/rows.cuh"

// A precision matrix is the covariance of the scales' reciprocals.
DEVICE Vec3 axis_lengths(Vec3 scales, bool inverse) {
  return inverse ? Vec3{1 / scales.x, 1 / scales.y, 1 / scales.z} : scales;
}

J3D_KERNEL(gaussian_covariances, j3d_gaussian_covariances_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.gaussians)
    return;
  const Mat3 m = scale_columns(rotation_at(args.quats, row).unit.matrix(),
                               axis_lengths(vector_at(args.scales, row), args.inverse));
  const Vec3 x = m * m.x;
  const float yy = dot(m.y, m.y), yz = dot(m.y, m.z), zz = dot(m.z, m.z);
  float *matrix = tensor_row<float>(args.matrices, row);
  x.store(matrix);
  if (args.triangle) {
    Vec3{yy, yz, zz}.store(matrix + 3);
  } else {
    Vec3{x.y, yy, yz}.store(matrix + 3);
    Vec3{x.z, yz, zz}.store(matrix + 6);
  }
}

// The gradient on a matrix, plus its transpose.
DEVICE Mat3 symmetrized(const float *g, bool triangle) {
  if (triangle)
    return {{2 * g[0], g[1], g[2]}, {g[1], 2 * g[3], g[4]}, {g[2], g[4], 2 * g[5]}};
  const float xy = g[1] + g[3], xz = g[2] + g[6], yz = g[5] + g[7];
  return {{2 * g[0], xy, xz}, {xy, 2 * g[4], yz}, {xz, yz, 2 * g[8]}};
}

J3D_KERNEL(gaussian_covariances_backward, j3d_gaussian_covariances_backward_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.gaussians)
    return;
  const Rotation rotation = rotation_at(args.quats, row);
  const Vec3 lengths = axis_lengths(vector_at(args.scales, row), args.inverse);
  const Mat3 axes = rotation.unit.matrix(), m = scale_columns(axes, lengths);
  const Mat3 upstream = symmetrized(tensor_row<float>(args.grad_matrices, row), args.triangle);
  const Mat3 on_m = {upstream.x * m, upstream.y * m, upstream.z * m};

  const Vec3 on_lengths = axes.x * on_m.x + axes.y * on_m.y + axes.z * on_m.z;
  const Vec3 on_scales = args.inverse ? -1 * on_lengths * lengths * lengths : on_lengths;
  on_scales.store(tensor_row<float>(args.grad_scales, row));

  const Quat on_unit = rotation.unit.gradient(scale_columns(on_m, lengths));
  const Quat on_quat = rotation.shrink * (on_unit - dot(on_unit, rotation.unit) * rotation.unit);
  float *grad_quat = tensor_row<float>(args.grad_quats, row);
  grad_quat[0] = on_quat.w;
  on_quat.axis.store(grad_quat + 1);
}
