// Sums of spherical harmonics. Four lanes take a row, and three of them a channel each.
#pragma once
#include "fitting/basis.cuh"
#include "fitting/rows.cuh"

struct Lane {
  i64 row;
  int channel;
  bool is_there;
  int degree; // -1 if the lane has nothing to sum
  Vec3 unit;
  float shrink;
};

template <typename Call> DEVICE Lane own_lane(const Call &args) {
  Lane lane = {
      global_thread_index(THREADS) / HARMONICS_LANES, thread_index() % HARMONICS_LANES, false, -1, {}, 0};
  lane.is_there = lane.row < args.gaussians && lane.channel < 3;
  if (lane.is_there && (!args.mask.data || *tensor_row<unsigned char>(args.mask, lane.row))) {
    const Vec3 direction = vector_at(args.directions, lane.row);
    lane.degree = int(args.degree);
    lane.shrink = inverse_length(dot(direction, direction));
    lane.unit = lane.shrink * direction;
  }
  return lane;
}

J3D_KERNEL(harmonics, j3d_harmonics_call, THREADS, 0) {
  follow_previous_launch();
  const Lane lane = own_lane(args);
  if (!lane.is_there)
    return;
  const float *coefficients = tensor_row<float>(args.coefficients, lane.row) + lane.channel;
  float sum = 0;
  for_each_harmonic(lane.unit, lane.degree,
                    [&](i64 term, float value, Vec3) { sum += value * coefficients[3 * term]; });
  tensor_row<float>(args.colors, lane.row)[lane.channel] = sum;
}

DEVICE float sum_over_row(float value) {
  value += wave_shuffle(value, lane_index() ^ 1);
  return value + wave_shuffle(value, lane_index() ^ 2);
}

J3D_KERNEL(harmonics_backward, j3d_harmonics_backward_call, THREADS, 0) {
  follow_previous_launch();
  const Lane lane = own_lane(args);
  const float upstream = lane.degree >= 0 ? tensor_row<float>(args.grad_colors, lane.row)[lane.channel] : 0;
  if (args.grad_coefficients.data && lane.is_there) {
    float *gradients = tensor_row<float>(args.grad_coefficients, lane.row) + lane.channel;
    for_each_harmonic(lane.unit, lane.degree,
                      [&](i64 term, float value, Vec3) { gradients[3 * term] = value * upstream; });
    for (i64 term = i64(lane.degree + 1) * (lane.degree + 1); term < args.terms; term++)
      gradients[3 * term] = 0;
  }
  if (!args.grad_directions.data)
    return;
  const float *coefficients =
      tensor_row<float>(args.coefficients, lane.is_there ? lane.row : 0) + lane.channel;
  Vec3 slope = {};
  for_each_harmonic(lane.unit, lane.degree, [&](i64 term, float, Vec3 gradient) {
    if (term > 0)
      slope += coefficients[3 * term] * gradient;
  });
  const Vec3 own = upstream * lane.shrink * (slope - dot(slope, lane.unit) * lane.unit);
  const Vec3 sum = {sum_over_row(own.x), sum_over_row(own.y), sum_over_row(own.z)};
  if (lane.is_there && lane.channel == 0)
    sum.store(tensor_row<float>(args.grad_directions, lane.row));
}
