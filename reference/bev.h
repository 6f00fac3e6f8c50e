/* BEV pooling in float64, one point at a time. `cells` gives each point's place in a channel-last grid, or -1
 * for a dropped point. Outputs are written whole. */
#pragma once

#include <stdint.h>

typedef struct {
  int64_t points, cell_count;
  int channels;
  const int32_t *cells;
  const float *features; /* [points][channels], or with `depth` [pixels][channels] */
  const float *depth; /* NULL for the plain form; else [points], which are [images][depths][image_pixels] */
  int depths, image_pixels;
} BevCase;

/* `magnitudes` is optional: the sums of the terms' absolute values, by which rounding errors scale. */
void bev_reference(const BevCase *bev, double *grid, double *magnitudes);

/* The plain form does not read `features` or write `depth_gradient`. */
void bev_reference_backward(const BevCase *bev, const float *grid_gradient, double *feature_gradient,
                            double *depth_gradient);
