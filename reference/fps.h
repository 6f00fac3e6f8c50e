/* Farthest point sampling under the rule of jit3d/fps.h, one point at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `points` are `stride` floats apart, and samples <= count. False when out of memory. */
bool fps_reference(const float *points, int64_t count, int stride, int64_t samples, int32_t *indices);

/* A new [count][3] array, uniform in the unit cube, or NULL. */
float *cloud_uniform(uint64_t seed, int64_t count);
