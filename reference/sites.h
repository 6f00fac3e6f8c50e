/* The active sites of a sparse tensor, and seeded ways to make some. */
#pragma once

#include <stdbool.h>

#include <jit3d/spconv.h>

#include "reference/random.h"

typedef struct {
  int dims, batch;
  int32_t shape[J3D_MAX_DIMS];
  int64_t count;
  int32_t *coords; /* [count][1 + dims]; the owner frees it */
} Sites;

/* These return false when out of memory. */

/* The voxels that a spinning 64-beam LiDAR sees of a street, at 0.1 m: as many sweeps, or as much of one, as
 * gives `count`. Other than three dimensions get random walks, with about as many neighbours. */
bool sites_generate(Random *random, int dims, int64_t count, Sites *sites);

/* The distinct cells of `points` (x, y, z first, `stride` floats apart), as z, y, x in order of appearance.
 * The grid is that of the generated sweep; points outside it are dropped. */
bool sites_from_points(const float *points, int64_t count, int stride, Sites *sites);
