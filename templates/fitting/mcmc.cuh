// The two moves of "3D Gaussian Splatting as Markov Chain Monte Carlo". A thread takes a Gaussian.
#pragma once
#include "fitting/rows.cuh"
#include "fitting/series.cuh"

constexpr int MOST_COPIES = 51;

// The sum over j of -C(copies, j) (-opacity)^j / sqrt(j). Its terms may be 10^5 times as large as it is.
DEVICE double blended_width(float opacity, int copies) {
  double term = -1, sum = 0;
  for (int j = 1; j <= copies; j++) {
    const double guess = 1 / square_root(float(j)), over_root = guess * (1.5 - 0.5 * j * guess * guess);
    term *= -double(opacity) * (copies - j + 1) * over_root * over_root;
    sum += term * over_root;
  }
  return sum;
}

J3D_KERNEL(mcmc_relocation, j3d_mcmc_relocation_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.gaussians)
    return;
  const int copies = min(max(*tensor_row<int>(args.ratios, row), 1), MOST_COPIES);
  const float opacity = clamped(*tensor_row<float>(args.opacities, row), 0, 1 - 0x1p-23f);
  const float shared = max_number(one_minus_exp(log_near_one(1 - opacity, opacity) / float(copies)),
                                  float(args.least_opacity));
  const float factor = shared > 0 ? opacity / float(blended_width(shared, copies)) : 1;
  *tensor_row<float>(args.new_opacities, row) = shared;
  (factor * vector_at(args.scales, row)).store(tensor_row<float>(args.new_scales, row));
}

// SplitMix64.
DEVICE u64 next_random(u64 &state) {
  u64 bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// Marsaglia's polar method. Points are rejected as integers, so that every target keeps the same ones.
DEVICE Vector<float, 2> normal_pair(u64 &state) {
  constexpr i64 DISC = i64(1) << 48;
  for (;;) {
    const u64 bits = next_random(state);
    const int x = int(bits >> 32) >> 7 | 1, y = int(bits) >> 7 | 1;
    if (const i64 squared = i64(x) * x + i64(y) * y; squared < DISC) {
      const float log = log_near_one(float(squared) / float(DISC), float(DISC - squared) / float(DISC));
      const float stretch = square_root(-2 * log / float(squared));
      return {{stretch * float(x), stretch * float(y)}};
    }
  }
}

DEVICE Vec3 normal_vector(const j3d_mcmc_noise_call &args, i64 row) {
  if (args.normals.data)
    return vector_at(args.normals, row);
  u64 key = u64(args.seed) << 32 | (args.device_step.data ? *tensor_row<u32>(args.device_step, 0) : 0);
  u64 state = next_random(key) + row;
  state = next_random(state);
  const Vector<float, 2> first = normal_pair(state);
  return {first.at[0], first.at[1], normal_pair(state).at[0]};
}

DEVICE float sigmoid(float x) { return quick_reciprocal(1 + quick_exp(-x)); }

J3D_KERNEL(mcmc_noise, j3d_mcmc_noise_call, THREADS, 0) {
  follow_previous_launch();
  const i64 row = global_thread_index(THREADS);
  if (row >= args.gaussians || (args.means.device_rows && row >= *args.means.device_rows))
    return;
  if (args.skip.data && *tensor_row<i32>(args.skip, 0))
    return;
  const float opacity = sigmoid(*tensor_row<float>(args.logit_opacities, row));
  const float weight = sigmoid(float(args.steepness) * (float(args.threshold) - opacity)) *
                       float(args.strength) * (args.rate.data ? *tensor_row<float>(args.rate, 0) : 1);
  const Vec3 logs = 2 * vector_at(args.log_scales, row);
  const Vec3 variances = {quick_exp(logs.x), quick_exp(logs.y), quick_exp(logs.z)};
  const Mat3 axes = rotation_at(args.quats, row).unit.matrix();
  const Vec3 move = axes * (variances * (normal_vector(args, row) * axes));
  (vector_at(args.means, row) + weight * move).store(tensor_row<float>(args.means, row));
}
