// Functions whose plain formulas cancel near 0.
#pragma once

// 1 - e^x, for x up to 0.
DEVICE float one_minus_exp(float x) {
  float series = 1;
#pragma unroll
  for (int power = 8; power > 1; power--)
    series = 1 + series * x * (1.0f / float(power));
  return x > -0.5f ? -x * series : 1 - quick_exp(x);
}

// ln(x), given 1 - x too. Each must be accurate where it is the smaller.
DEVICE float log_near_one(float x, float complement) {
  const float u = complement / (2 - complement);
  float series = 0;
#pragma unroll
  for (int power = 11; power > 0; power -= 2)
    series = 1.0f / float(power) + series * u * u;
  return complement < 0.4f ? -2 * u * series : 0.6931471806f * quick_log2(x);
}
