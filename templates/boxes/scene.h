/* Points and the boxes of their samples, and the kernels that take them. Both C and C++ read this file. */
#pragma once

#include "boxes/rows.h"
#include "common/fault.h"

typedef struct {
  Rows boxes, points;
  const int *offsets; /* NULL if the samples share the rows equally */
  int batch, box_count, rows, z_is_bottom;
  float margin;
  Fault *fault;
} BoxScene;

typedef struct {
  BoxScene scene;
  int *first; /* optional, as is the next */
  Rows mask;
} PointsInBoxesArgs;

enum { ROI_LIST_CELLS, ROI_POOL_CELLS, ROI_POOL_CELLS_BACKWARD, ROI_LIST_POINTS, ROI_COPY_POINTS };

typedef struct {
  BoxScene scene;
  int grid[3], channels, max_points;
  Rows features; /* these two are their gradients in the backward pass */
  float *pooled;
  int *counts, *last;
  int *argmax;  /* NULL for averages */
  int *earlier; /* [box of a sample][row]: the row that its cell took before it, or -1 */
} RoiGridArgs;

typedef struct {
  BoxScene scene;
  int samples, channels;
  Rows features;
  float *pooled;
  int *indices, *counts;
} RoiPointArgs;
