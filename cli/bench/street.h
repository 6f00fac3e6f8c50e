/* The points and the regions of interest that the benchmarks of boxes and of neighbours share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* New rows of x, y, z in f32: from a .npy of them, or a .bin with colours too. Without a path, `*count`
 * points around generated cars. */
bool load_points(const char *path, void **points, int64_t *count);

/* In the range that KITTI's detectors take. */
bool is_in_front(const float point[3]);

/* Cars of seven numbers each, centred on points at even steps through those in front. */
bool place_rois(const float *points, int64_t rows, int64_t count, float *rois);
