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
