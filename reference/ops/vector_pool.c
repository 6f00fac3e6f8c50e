/* Vector pooling: each query's list, dealt into the cells of a cube. */
#include <math.h>
#include <string.h>

#include <jit3d/operation.h>
#include <jit3d/ops/group.h>

#include "base/status.h"
#include "reference/lists.h"
#include "reference/neighbours.h"

j3d_hook vector_pool_reference, vector_pool_backward_reference;

/* In f32, since a point on a face between two cells must go to the same one everywhere. */
static int32_t cell_at(const j3d_vector_pool_call *call, const float step[3]) {
  const float radius = (float)call->radius;
  int32_t cell = 0;
  for (int axis = 0; axis < 3; axis++) {
    if (!(fabsf(step[axis]) <= radius))
      return -1;
    const int32_t side = call->grid.at[axis];
    const int32_t place = (int32_t)((step[axis] + radius) / (2 * radius / (float)side));
    cell = cell * side + (place < side ? place : side - 1);
  }
  return cell;
}

static void deal(const j3d_vector_pool_call *call, int64_t query, int64_t cells) {
  const int64_t cloud = cloud_holding(call->query_offsets.data, call->clouds, call->query_rows, query),
                begin = cloud_start(call->offsets.data, call->clouds, call->rows, cloud),
                end = cloud_start(call->offsets.data, call->clouds, call->rows, cloud + 1);
  const int32_t *indices = (const int32_t *)call->indices.data + query * call->samples;
  const float(*points)[3] = call->points.data, *centre = (const float *)call->queries.data + 3 * query;
  int32_t *dealt = (int32_t *)call->cells.data + query * call->samples,
          *counts = (int32_t *)call->counts.data + query * cells;
  float(*steps)[3] = (float(*)[3])call->steps.data + query * cells,
  *shares = (float *)call->shares.data + query * call->samples;
  memset(counts, 0, cells * sizeof *counts);
  memset(steps, 0, cells * sizeof *steps);
  for (int64_t place = 0; place < call->samples; place++) {
    const int64_t row = begin + indices[place];
    dealt[place] = -1;
    if (row < begin || row >= end)
      continue;
    const float step[] = {points[row][0] - centre[0], points[row][1] - centre[1], points[row][2] - centre[2]};
    const int32_t cell = cell_at(call, step);
    if (cell < 0 || (call->first && counts[cell]))
      continue;
    dealt[place] = cell;
    counts[cell]++;
    for (int axis = 0; axis < 3; axis++)
      steps[cell][axis] += step[axis];
  }
  for (int64_t cell = 0; cell < cells; cell++)
    for (int axis = 0; axis < 3; axis++)
      steps[cell][axis] /= fmaxf((float)counts[cell], 1);
  for (int64_t place = 0; place < call->samples; place++)
    shares[place] = dealt[place] < 0 ? 0 : 1 / (float)counts[dealt[place]];
}

#define LISTS_OF(call, from, to)                                                                             \
  (&(Lists){(call)->clouds, (call)->offsets.data, (call)->query_offsets.data, &(call)->indices,              \
            (call)->shares.data, false, &(call)->from, &(call)->to, (call)->cells.data})

j3d_status vector_pool_reference(const j3d_run *run) {
  const j3d_vector_pool_call *call = run->call;
  for (int64_t query = 0; query < call->query_rows; query++)
    deal(call, query, call->pooled.rows / call->query_rows);
  return lists_reference(LISTS_OF(call, features, pooled), false) ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status vector_pool_backward_reference(const j3d_run *run) {
  const j3d_vector_pool_backward_call *call = run->call;
  return lists_reference(LISTS_OF(call, grad_features, grad_pooled), true) ? J3D_OK : OUT_OF_MEMORY();
}
