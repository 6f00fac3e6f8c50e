#include "reference/fps.h"

#include <math.h>
#include <stdlib.h>

#include "reference/random.h"

/* For f32 operands, rounding a float64 result gives what the f32 operation would. */
static double rounded(const FpsCloud *cloud, double value) { return cloud->in_f64 ? value : (float)value; }

static double squared_distance(const FpsCloud *cloud, const double *a, const double *b) {
  double sum = 0;
  for (int axis = 0; axis < cloud->dims; axis++) {
    const double difference = rounded(cloud, a[axis] - b[axis]);
    sum = rounded(cloud, sum + rounded(cloud, difference * difference));
  }
  return sum;
}

static bool is_finite(const FpsCloud *cloud, const double *point) {
  for (int axis = 0; axis < cloud->dims; axis++)
    if (!isfinite(point[axis]))
      return false;
  return true;
}

bool fps_reference_of(const FpsCloud *cloud, int64_t samples, int32_t *indices) {
  enum { CHOSEN = -2, NOT_FINITE = -1 };
  double *nearest = calloc(cloud->count + 1, sizeof *nearest);
  if (!nearest)
    return false;
  for (int64_t i = 0; i < cloud->count; i++)
    nearest[i] = is_finite(cloud, cloud->points + i * cloud->dims) ? INFINITY : NOT_FINITE;
  for (int64_t sample = 0, farthest = cloud->start; sample < samples; sample++) {
    const double *newest = cloud->points + farthest * cloud->dims;
    indices[sample] = (int32_t)farthest;
    nearest[farthest] = CHOSEN;
    farthest = 0;
    for (int64_t i = 0; i < cloud->count; i++) {
      const double distance = squared_distance(cloud, cloud->points + i * cloud->dims, newest);
      if (distance < nearest[i])
        nearest[i] = distance;
      if (nearest[i] > nearest[farthest])
        farthest = i;
    }
  }
  free(nearest);
  return true;
}

bool fps_reference(const float *points, int64_t count, int stride, int64_t samples, int32_t *indices) {
  double *wide = calloc(count + 1, 3 * sizeof *wide);
  if (!wide)
    return false;
  for (int64_t i = 0; i < 3 * count; i++)
    wide[i] = points[i / 3 * stride + i % 3];
  const bool fine =
      fps_reference_of(&(FpsCloud){.points = wide, .count = count, .dims = 3}, samples, indices);
  free(wide);
  return fine;
}

float *cloud_uniform(uint64_t seed, int64_t count) {
  Random random = {seed};
  float *points = calloc(count + 1, 3 * sizeof *points);
  for (int64_t i = 0; points && i < 3 * count; i++)
    points[i] = (float)random_unit(&random);
  return points;
}
