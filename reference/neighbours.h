/* Searches by brute force. Distances are rounded to f32 at each step, since that
 * decides who is a neighbour. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Rows of x, y, z. */
typedef struct {
  const float *points;
  int64_t count;
} PointSet;

/* Fills all `k` places, with -1 and infinity where there are too few. */
void nearest_reference(PointSet cloud, const float *query, int64_t k, int32_t *indices,
                       float *squared_distances);

typedef struct {
  float radius, inner_radius;
  bool is_closed, is_cube;
} Region;

/* Gives how many indices it wrote, up to `most`. */
int64_t region_reference(PointSet cloud, const float *query, const Region *region, int64_t most,
                         int32_t *indices);

typedef struct {
  const int32_t *table; /* of one sample */
  const int32_t *shape, *reach;
  const float *points;
  float radius;
} VoxelWindow;

/* Likewise. `cell` is the query's. */
int64_t window_reference(const VoxelWindow *window, const float *query, const int32_t *cell, int64_t most,
                         int32_t *indices);

/* Fills the places from `count` with the first, or with -1 if there is none or `repeats` is false. */
void pad_indices(int32_t *indices, int64_t count, int64_t places, bool repeats);

/* `offsets` is NULL for equal clouds. */
static inline int64_t cloud_start(const int32_t *offsets, int64_t clouds, int64_t rows, int64_t cloud) {
  return offsets ? offsets[cloud] : cloud * (rows / clouds);
}

static inline int64_t cloud_holding(const int32_t *offsets, int64_t clouds, int64_t rows, int64_t row) {
  int64_t cloud = 0;
  while (cloud_start(offsets, clouds, rows, cloud + 1) <= row)
    cloud++;
  return cloud;
}
