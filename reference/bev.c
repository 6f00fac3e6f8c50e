#include "reference/bev.h"

#include <math.h>
#include <string.h>

static int64_t feature_rows(const BevCase *bev) {
  return bev->depth ? bev->points / bev->depths : bev->points;
}

static int64_t feature_row(const BevCase *bev, int64_t point) {
  if (!bev->depth)
    return point;
  const int64_t image = point / bev->image_pixels / bev->depths;
  return image * bev->image_pixels + point % bev->image_pixels;
}

static double weight_of(const BevCase *bev, int64_t point) { return bev->depth ? bev->depth[point] : 1; }

void bev_reference(const BevCase *bev, double *grid, double *magnitudes) {
  const int64_t channels = bev->channels;
  memset(grid, 0, bev->cell_count * channels * sizeof *grid);
  if (magnitudes)
    memset(magnitudes, 0, bev->cell_count * channels * sizeof *magnitudes);
  for (int64_t point = 0; point < bev->points; point++) {
    if (bev->cells[point] < 0)
      continue;
    const int64_t cell = bev->cells[point] * channels, row = feature_row(bev, point) * channels;
    const double weight = weight_of(bev, point);
    for (int channel = 0; channel < channels; channel++) {
      const double term = weight * bev->features[row + channel];
      grid[cell + channel] += term;
      if (magnitudes)
        magnitudes[cell + channel] += fabs(term);
    }
  }
}

void bev_reference_backward(const BevCase *bev, const float *grid_gradient, double *feature_gradient,
                            double *depth_gradient) {
  const int64_t channels = bev->channels;
  memset(feature_gradient, 0, feature_rows(bev) * channels * sizeof *feature_gradient);
  if (bev->depth)
    memset(depth_gradient, 0, bev->points * sizeof *depth_gradient);
  for (int64_t point = 0; point < bev->points; point++) {
    if (bev->cells[point] < 0)
      continue;
    const int64_t cell = bev->cells[point] * channels, row = feature_row(bev, point) * channels;
    const double weight = weight_of(bev, point);
    for (int channel = 0; channel < channels; channel++) {
      const double upstream = grid_gradient[cell + channel];
      feature_gradient[row + channel] += weight * upstream;
      if (bev->depth)
        depth_gradient[point] += upstream * bev->features[row + channel];
    }
  }
}
