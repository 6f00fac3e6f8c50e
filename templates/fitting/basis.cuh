// The real spherical harmonics up to degree 4. On the sphere, the harmonics (l, m) and (l, -m) are one
// polynomial in z, times the real and the imaginary part of (x + iy)^m.
#pragma once
#include "splat/algebra.cuh"

constexpr int TOP_DEGREE = 4;
constexpr float CONSTANT_HARMONIC = 0.28209479f;

// Calls visit(term, value, gradient) for each harmonic up to the degree.
template <typename Visit> DEVICE void for_each_harmonic(Vec3 unit, int degree, Visit visit) {
  // clang-format off
  const float polynomials[][TOP_DEGREE + 1] = { // for each l and then m, from the constant term up
      {CONSTANT_HARMONIC},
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
