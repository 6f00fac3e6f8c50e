/* Farthest point sampling under the rule of jit3d/fps.h, one point at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  const double *points; /* [count][dims] */
  int64_t count;
  int dims;
  bool in_f64; /* otherwise the points are f32 values, and every operation rounds to f32 */
  int64_t start;
} FpsCloud;

/* samples <= count. False when out of memory. */
bool fps_reference_of(const FpsCloud *cloud, int64_t samples, int32_t *indices);

/* The same from point 0, for points of three floats that are `stride` floats apart. */
bool fps_reference(const float *points, int64_t count, int stride, int64_t samples, int32_t *indices);

/* A new [count][3] array, uniform in the unit cube, or NULL. */
float *cloud_uniform(uint64_t seed, int64_t count);
