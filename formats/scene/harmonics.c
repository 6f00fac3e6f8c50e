#include "formats/scene/harmonics.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"

/* By the recurrences of the normalised Legendre functions. */
static void evaluate(const double direction[3], double values[MAX_HARMONICS]) {
  double complex azimuth = 1;
  double diagonal = CONSTANT_HARMONIC;
  for (int m = 0; m <= MAX_DEGREE; m++) {
    double legendre = diagonal, below = 0, ratio_below = 0;
    for (int l = m; l <= MAX_DEGREE; l++) {
      values[l * (l + 1) - m] = M_SQRT2 * legendre * cimag(azimuth);
      values[l * (l + 1) + m] = (m ? M_SQRT2 : 1) * legendre * creal(azimuth);
      const double ratio = sqrt((double)((l + 1) * (l + 1) - m * m) / (4 * (l + 1) * (l + 1) - 1));
      const double above = (direction[2] * legendre - ratio_below * below) / ratio;
      below = legendre;
      legendre = above;
      ratio_below = ratio;
    }
    azimuth *= direction[0] + direction[1] * I;
    diagonal *= -sqrt((2.0 * m + 3) / (2 * m + 2));
  }
}

/* An element is the integral over the sphere of one harmonic times another that is mapped. Five
 * Gauss-Legendre rings of nine points give that exactly, up to degree 4. */
void harmonics_rotation(const double map[3][3], double matrix[MAX_HARMONICS][MAX_HARMONICS]) {
  enum { POINTS_ON_A_RING = 9 };
  static const struct {
    double z, weight;
  } RINGS[] = {{-0.9061798459386640, 0.2369268850561891},
               {-0.5384693101056831, 0.4786286704993665},
               {0, 128.0 / 225},
               {0.5384693101056831, 0.4786286704993665},
               {0.9061798459386640, 0.2369268850561891}};
  const double step = 2 * M_PI / POINTS_ON_A_RING;
  memset(matrix, 0, sizeof(double[MAX_HARMONICS][MAX_HARMONICS]));
  for (int ring = 0; ring < COUNT_OF(RINGS); ring++)
    for (int point = 0; point < POINTS_ON_A_RING; point++) {
      const double z = RINGS[ring].z, radius = sqrt(1 - z * z);
      const double before[3] = {radius * cos(point * step), radius * sin(point * step), z};
      double after[3], at_before[MAX_HARMONICS], at_after[MAX_HARMONICS];
      for (int i = 0; i < 3; i++)
        after[i] = map[i][0] * before[0] + map[i][1] * before[1] + map[i][2] * before[2];
      evaluate(before, at_before);
      evaluate(after, at_after);
      for (int i = 0; i < MAX_HARMONICS; i++)
        for (int j = 0; j < MAX_HARMONICS; j++)
          matrix[i][j] += RINGS[ring].weight * step * at_after[i] * at_before[j];
    }
}
