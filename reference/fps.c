#include "reference/fps.h"

#include <math.h>
#include <stdlib.h>

#include "reference/random.h"

/* The rule rounds every operation to f32. Rounding a float64 result of f32 operands does the same. */
static double rounded(double value) { return (float)value; }

static double squared_distance(const float *a, const float *b) {
  const double dx = rounded((double)a[0] - b[0]), dy = rounded((double)a[1] - b[1]),
               dz = rounded((double)a[2] - b[2]);
  return rounded(rounded(rounded(dx * dx) + rounded(dy * dy)) + rounded(dz * dz));
}

static bool is_finite(const float *point) {
  return isfinite(point[0]) && isfinite(point[1]) && isfinite(point[2]);
}

bool fps_reference(const float *points, int64_t count, int stride, int64_t samples, int32_t *indices) {
  enum { CHOSEN = -2, NOT_FINITE = -1 };
  double *nearest = calloc(count + 1, sizeof *nearest);
  if (!nearest)
    return false;
  for (int64_t i = 0; i < count; i++)
    nearest[i] = is_finite(points + i * stride) ? INFINITY : NOT_FINITE;
  for (int64_t sample = 0, farthest = 0; sample < samples; sample++) {
    const float *newest = points + farthest * stride;
    indices[sample] = (int32_t)farthest;
    nearest[farthest] = CHOSEN;
    farthest = 0;
    for (int64_t i = 0; i < count; i++) {
      const double distance = squared_distance(points + i * stride, newest);
      if (distance < nearest[i])
        nearest[i] = distance;
      if (nearest[i] > nearest[farthest])
        farthest = i;
    }
  }
  free(nearest);
  return true;
}

float *cloud_uniform(uint64_t seed, int64_t count) {
  Random random = {seed};
  float *points = calloc(count + 1, 3 * sizeof *points);
  for (int64_t i = 0; points && i < 3 * count; i++)
    points[i] = (float)random_unit(&random);
  return points;
}
