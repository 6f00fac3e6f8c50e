/* An operator's coordinates, as the oracles take them. */
#pragma once

#include <jit3d/operation.h>

#include "base/status.h"
#include "reference/sites.h"
#include "reference/values.h"

/* Of the rows in use. It points into the tensor. */
static inline Sites sites_of(int64_t batch, const j3d_integers *shape, const j3d_tensor *coords) {
  Sites sites = {.dims = (int)shape->count,
                 .batch = (int)batch,
                 .count = coords->device_rows ? *coords->device_rows : coords->rows,
                 .coords = coords->data};
  for (int axis = 0; axis < sites.dims; axis++)
    sites.shape[axis] = shape->at[axis];
  return sites;
}
