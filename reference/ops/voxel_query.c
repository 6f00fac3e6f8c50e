/* The table of voxels, and each query's window of it. */
#include <jit3d/operation.h>
#include <jit3d/ops/voxel_query.h>

#include "reference/neighbours.h"

j3d_hook voxel_table_reference, voxel_query_reference;

j3d_status voxel_table_reference(const j3d_run *run) {
  const j3d_voxel_table_call *call = run->call;
  int32_t *table = call->table.data;
  pad_indices(table, 0, call->table.rows * call->table.cols, false);
  for (int64_t row = call->rows - 1; row >= 0; row--) {
    const int32_t *site = (const int32_t *)call->coords.data + 4 * row;
    int64_t cell = site[0];
    for (int axis = 0; axis < 3; axis++)
      cell = cell * call->shape.at[axis] + site[1 + axis];
    table[cell] = (int32_t)row;
  }
  return J3D_OK;
}

j3d_status voxel_query_reference(const j3d_run *run) {
  const j3d_voxel_query_call *call = run->call;
  const int64_t cells = call->table.rows * call->table.cols / call->batch;
  for (int64_t query = 0; query < call->query_rows; query++) {
    const int32_t *site = (const int32_t *)call->query_coords.data + 4 * query;
    const VoxelWindow window = {(const int32_t *)call->table.data + site[0] * cells, call->shape.at,
                                call->reach.at, call->points.data, (float)call->radius};
    int32_t *indices = (int32_t *)call->indices.data + query * call->samples;
    const int64_t count = window_reference(&window, (const float *)call->queries.data + 3 * query, site + 1,
                                           call->samples, indices);
    pad_indices(indices, count, call->samples, true);
  }
  return J3D_OK;
}
