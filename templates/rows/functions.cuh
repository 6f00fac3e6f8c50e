// The functions behind the activations, each to within about 1e-6. NaN stays NaN.
#pragma once

DEVICE float clamped(float x, float least, float most) { return x < least ? least : x > most ? most : x; }
DEVICE float logarithm(float x) { return 0.69314718056f * quick_log2(x); }
DEVICE float logistic(float x) { return exact_divide(1, 1 + quick_exp(-x)); }
DEVICE float softplus(float x) { return (x < 0 ? 0 : x) + logarithm(1 + quick_exp(-magnitude(x))); }

// NaN exceeds every number, so that a maximum keeps it.
template <typename T> DEVICE bool exceeds(T x, T most) {
  const bool is_number = magnitude(float(most)) >= 0;
  return is_number && !(x <= most);
}

// The quick one takes subnormal numbers for zero.
DEVICE float logarithm_of_any(float x) {
  return x < 0x1p-100f ? logarithm(x * 0x1p64f) - 44.3614195558f : logarithm(x);
}

// Near zero a series avoids the cancellation.
DEVICE float hyperbolic_tangent(float x) {
  const float square = x * x;
  return square < 0.01f ? x + x * square * (2.0f / 15 * square - 1.0f / 3) : 2 * logistic(2 * x) - 1;
}

// The standard normal distribution function, by Abramowitz and Stegun's 26.2.17.
DEVICE float normal_distribution(float x) {
  const float t = exact_divide(1, 1 + 0.2316419f * magnitude(x));
  const float series =
      t * (0.319381530f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
  const float tail = 0.3989422804f * quick_exp(-0.5f * x * x) * series;
  return x < 0 ? tail : 1 - tail;
}
