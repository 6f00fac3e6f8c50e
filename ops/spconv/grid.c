#include "ops/spconv/grid.h"

#include <inttypes.h>

j3d_status check_site_capacity(const char *name, int64_t capacity) {
  REQUIRE(capacity >= 0 && capacity <= MAX_SITES, "`%s` may have 0 to 2^28 sites, not %" PRId64, name,
          capacity);
  return J3D_OK;
}

j3d_status grid_make(int dims, int32_t batch, const int32_t *shape, Grid *grid) {
  REQUIRE(batch > 0, "batch is %d, but must be at least 1", batch);
  *grid = (Grid){{batch, 1, 1, 1, 1}};
  int64_t cells = batch;
  for (int axis = 0; axis < dims; axis++) {
    REQUIRE(shape[axis] > 0, "shape[%d] is %d, but must be at least 1", axis, shape[axis]);
    REQUIRE(!__builtin_mul_overflow(cells, shape[axis], &cells),
            "shape[%d] is %d, which gives the batch 2^63 cells or more", axis, shape[axis]);
    grid->extent[1 + axis] = shape[axis];
  }
  return J3D_OK;
}

int64_t grid_cells(const Grid *grid) {
  int64_t cells = 1;
  for (int column = 0; column < COUNT_OF(grid->extent); column++)
    cells *= grid->extent[column];
  return cells;
}

j3d_status site_list_make(const char *name, const j3d_tensor *coords, int dims, SiteList *sites) {
  TRY(tensor_check(name, coords, J3D_I32, ANY_EXTENT, 1 + dims));
  TRY(check_site_capacity(name, coords->rows));
  *sites = (SiteList){coords->data, coords->device_rows, tensor_stride(coords), (int)coords->rows};
  return J3D_OK;
}
