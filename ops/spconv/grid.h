/* A grid and its sites, as kernels take them. */
#pragma once

#include <jit3d/op.h>

#include "ops/common/buffers.h"
#include "templates/spconv/grid.h"

/* Fails unless there are fewer than 2^63 cells. */
j3d_status grid_make(int64_t batch, const j3d_integers *shape, Grid *grid);
int64_t grid_cells(const Grid *grid);

static inline SiteList site_list_of(const j3d_tensor *coords) {
  return (SiteList){coords->data, coords->device_rows, tensor_stride(coords), (int)coords->rows};
}

/* An array of the typed calls that has a value an axis. `dims` has been checked. */
static inline j3d_integers integers_of(int64_t dims, const int32_t *values) {
  j3d_integers integers = {.count = dims};
  for (int axis = 0; axis < dims; axis++)
    integers.at[axis] = values[axis];
  return integers;
}
