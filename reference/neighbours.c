#include "reference/neighbours.h"

#include <math.h>

static float squared_distance(const float *a, const float *b) {
  const float x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
  return x * x + y * y + z * z;
}

void nearest_reference(PointSet cloud, const float *query, int64_t k, int32_t *indices,
                       float *squared_distances) {
  for (int64_t place = 0; place < k; place++) {
    indices[place] = -1;
    squared_distances[place] = INFINITY;
  }
  for (int64_t row = 0; row < cloud.count; row++) {
    const float own = squared_distance(cloud.points + 3 * row, query);
    if (!(own < squared_distances[k - 1]))
      continue;
    int64_t place = k - 1;
    for (; place > 0 && own < squared_distances[place - 1]; place--) {
      indices[place] = indices[place - 1];
      squared_distances[place] = squared_distances[place - 1];
    }
    indices[place] = (int32_t)row;
    squared_distances[place] = own;
  }
}

static bool is_in_region(const float *point, const float *query, const Region *region) {
  float away = squared_distance(point, query), inner = region->inner_radius, outer = region->radius;
  if (region->is_cube && !isnan(away)) {
    away = fmaxf(fmaxf(fabsf(point[0] - query[0]), fabsf(point[1] - query[1])), fabsf(point[2] - query[2]));
  } else {
    inner *= inner;
    outer *= outer;
  }
  return isfinite(away) && (away == 0 || away >= inner) && (region->is_closed ? away <= outer : away < outer);
}

int64_t region_reference(PointSet cloud, const float *query, const Region *region, int64_t most,
                         int32_t *indices) {
  int64_t count = 0;
  for (int64_t row = 0; row < cloud.count && count < most; row++)
    if (is_in_region(cloud.points + 3 * row, query, region))
      indices[count++] = (int32_t)row;
  return count;
}

int64_t window_reference(const VoxelWindow *window, const float *query, const int32_t *cell, int64_t most,
                         int32_t *indices) {
  const int32_t *shape = window->shape, *reach = window->reach;
  int64_t count = 0;
  for (int64_t z = (int64_t)cell[0] - reach[0]; z <= (int64_t)cell[0] + reach[0]; z++)
    for (int64_t y = (int64_t)cell[1] - reach[1]; y <= (int64_t)cell[1] + reach[1]; y++)
      for (int64_t x = (int64_t)cell[2] - reach[2]; x <= (int64_t)cell[2] + reach[2] && count < most; x++) {
        const bool is_inside = z >= 0 && z < shape[0] && y >= 0 && y < shape[1] && x >= 0 && x < shape[2];
        const int64_t row = is_inside ? window->table[(z * shape[1] + y) * shape[2] + x] : -1;
        if (row >= 0 && squared_distance(window->points + 3 * row, query) <= window->radius * window->radius)
          indices[count++] = (int32_t)row;
      }
  return count;
}

void pad_indices(int32_t *indices, int64_t count, int64_t places, bool repeats) {
  for (int64_t place = count; place < places; place++)
    indices[place] = count && repeats ? indices[0] : -1;
}
