#include "reference/harmonics.h"

#include <math.h>

/* By the recurrences of the normalised associated Legendre functions, with Condon and Shortley's phase. */
void find_harmonics(const double direction[3], int64_t degree, double values[MOST_TERMS]) {
  const double across = hypot(direction[0], direction[1]), length = hypot(across, direction[2]);
  const double cosine = direction[2] / length, azimuth = atan2(direction[1], direction[0]);
  double diagonal = sqrt(1 / (4 * M_PI));
  for (int m = 0; m <= degree; m++) {
    const double turns[] = {m ? M_SQRT2 * cos(m * azimuth) : 1, M_SQRT2 * sin(m * azimuth)};
    double legendre = diagonal, lower = 0;
    for (int l = m; l <= degree; l++) {
      values[l * (l + 1) - m] = legendre * turns[1];
      values[l * (l + 1) + m] = legendre * turns[0];
      const double rise = sqrt((4.0 * (l + 1) * (l + 1) - 1) / ((l + 1) * (l + 1) - m * m));
      const double next = rise * (cosine * legendre - lower);
      lower = legendre / rise;
      legendre = next;
    }
    diagonal *= -sqrt((2.0 * m + 3) / (2 * m + 2)) * across / length;
  }
}

void find_harmonic_ratios(const j3d_tensor *means, int64_t row, const float position[3], int64_t degree,
                          double ratios[MOST_TERMS]) {
  double direction[3], values[MOST_TERMS] = {0};
  for (int axis = 0; axis < 3; axis++)
    direction[axis] = element_load(means, row, axis) - position[axis];
  find_harmonics(direction, degree, values);
  for (int term = 0; term < MOST_TERMS; term++)
    ratios[term] = values[term] / values[0];
}
