// Spherical harmonics up to degree 4. Four lanes take a row, and three of them a channel each.
//
// On the sphere, the harmonics (l, m) and (l, -m) are one polynomial in z, times the real and the imaginary
// part of (x + iy)^m.
#pragma once
#include "fitting/rows.cuh"

constexpr int TOP_DEGREE = 4;

// Calls visit(term, value, gradient) for each harmonic up to the degree.
template <typename Visit> DEVICE void for_each_harmonic(Vec3 unit, int degree, Visit visit) {
  // clang-format off
  const float polynomials[][TOP_DEGREE + 1] = { // for each l and then m, from the constant term up
      {0.28209479f},
      {0, 0.48860251f}, {-0.48860251f},
      {-0.31539157f, 0, 0.94617470f}, {0, -1.09254843f}, {0.54627422f},
      {0, -1.11952900f, 0, 1.86588166f}, {0.45704580f, 0, -2.28522900f}, {0, 1.44530572f}, {-0.59004359f},
      {0.31735664f, 0, -3.17356641f, 0, 3.70249414f}, {0, 2.00713963f, 0, -4.68332580f},
      {-0.47308735f, 0, 3.31161144f}, {0, -1.77013077f}, {0.62583574f}};
  // clang-format on
  float real = 1, imaginary = 0, real_slope = 0, imaginary_slope = 0; // the slopes are by x
#pragma unroll
  for (int m = 0; m <= TOP_DEGREE; m++) {
#pragma unroll
    for (int l = 0; l <= TOP_DEGREE; l++) {
      if (l < m || l > degree)
        continue;
      float value = 0, slope = 0;
#pragma unroll
      for (int power = TOP_DEGREE; power >= 0; power--)
        if (power <= l - m) {
          slope = slope * unit.z + value;
          value = value * unit.z + polynomials[l * (l + 1) / 2 + m][power];
        }
      visit(l * (l + 1) + m, value * real, Vec3{value * real_slope, -value * imaginary_slope, slope * real});
      if (m > 0)
        visit(l * (l + 1) - m, value * imaginary,
              Vec3{value * imaginary_slope, value * real_slope, slope * imaginary});
    }
    real_slope = float(m + 1) * real;
    imaginary_slope = float(m + 1) * imaginary;
    const float next_real = real * unit.x - imaginary * unit.y;
    imaginary = real * unit.y + imaginary * unit.x;
    real = next_real;
  }
}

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
