#include "ops/spconv/grid.h"

j3d_status grid_make(int64_t batch, const j3d_integers *shape, Grid *grid) {
  *grid = (Grid){{(int)batch, 1, 1, 1, 1}};
  int64_t cells = batch;
  for (int axis = 0; axis < shape->count; axis++) {
    REQUIRE(!__builtin_mul_overflow(cells, shape->at[axis], &cells),
            "shape[%d] is %d, which gives the batch 2^63 cells or more", axis, shape->at[axis]);
    grid->extent[1 + axis] = shape->at[axis];
  }
  return J3D_OK;
}

int64_t grid_cells(const Grid *grid) {
  int64_t cells = 1;
  for (int column = 0; column < COUNT_OF(grid->extent); column++)
    cells *= grid->extent[column];
  return cells;
}
