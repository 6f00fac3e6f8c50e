/* The arguments and kernels of the pooling templates. Both C and C++ read this file. */
#pragma once

#include "bev/map.h"

enum { POOL_PIECES, POOL_CELLS };
enum { COLUMNS_CLEAR, COLUMNS_ADD };
enum { LAYOUT_FINISH, LAYOUT_TO_CHANNELS_LAST };

typedef struct {
  void *data;
  unsigned stride_bytes;
} Rows;

/* Divides a number below 2^28: (number * multiplier) >> shift. */
typedef struct {
  unsigned multiplier, shift;
} Divisor;

/* In a backward pass, `grid` is its gradient. */
typedef struct {
  BevMap map;
  Rows features, grid, feature_gradient;
  const void *depth;
  void *depth_gradient;
  void *scratch; /* sums of pieces, or a channel-last grid */
  int points, cell_count, sample_cells;
  int depths, height, width;
  Divisor by_image_pixels, by_depths;
} BevArgs;
