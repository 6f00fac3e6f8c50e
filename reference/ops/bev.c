/* BEV pooling's operators, over the map of a case's first step. */
#include "reference/bev.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/operation.h>
#include <jit3d/ops/bev.h>
#include <jit3d/ops/bev_fused.h>

#include "base/status.h"
#include "reference/frustum.h"
#include "reference/values.h"

j3d_hook bev_map_sample, bev_pool_reference, bev_backward_reference, bev_fused_reference,
    bev_fused_backward_reference;

j3d_status bev_map_sample(const j3d_run *run) {
  j3d_bev_map_call *call = run->call;
  if (!call->positions.data)
    return J3D_OK;
  const Frustum rig = frustum_generate(1, run->problem_size);
  float *positions = frustum_positions(&rig);
  if (!positions)
    return OUT_OF_MEMORY();
  memcpy(call->positions.data, positions, call->points * 3 * sizeof *positions);
  for (int axis = 0; axis < 3; axis++) {
    call->lower.at[axis] = rig.lower[axis];
    call->step.at[axis] = rig.step[axis];
  }
  free(positions);
  return J3D_OK;
}

/* Its place in a channel-last grid, or -1. */
static int32_t cell_of(const j3d_bev_map_call *map, int64_t point) {
  const int x_axis = 1 + (int)map->y_before_x, axes[] = {x_axis, 3 - x_axis, 0};
  int64_t place[3], cell = map->coords.data ? (int64_t)element_load(&map->coords, point, 3)
                                            : point / (map->points / map->batch);
  bool is_inside = cell >= 0 && cell < map->batch;
  for (int i = 0; i < 3; i++) {
    const double at =
        map->coords.data ? element_load(&map->coords, point, i)
                         : truncf(((float)element_load(&map->positions, point, i) - (float)map->lower.at[i]) /
                                  (float)map->step.at[i]);
    is_inside &= at >= 0 && at < map->cells.at[axes[i]];
    place[axes[i]] = is_inside ? (int64_t)at : 0;
  }
  for (int axis = 0; axis < 3; axis++)
    cell = cell * map->cells.at[axis] + place[axis];
  return is_inside ? (int32_t)cell : -1;
}

/* Tensors that a pass reads and writes. Those that it lacks are all zero. */
enum { FEATURES, DEPTH, GRID, TENSORS };

typedef struct {
  j3d_tensor in[TENSORS], out[TENSORS];
} Pass;

/* From an element's place in channel-last order to its place in memory. */
static int64_t stored_at(const j3d_run *run, const Pass *pass, int which, int64_t place) {
  const j3d_bev_problem *problem = run->problem;
  const int64_t channels = problem->channels, cell = place / channels,
                cells = pass->in[GRID].cols + pass->out[GRID].cols;
  return which == GRID && problem->channels_first
             ? (cell / cells * channels + place % channels) * cells + cell % cells
             : place;
}

static void compute(const j3d_run *run, const Pass *pass, const j3d_bev_map_call *map, int32_t *cells,
                    float *const *in, double *const *out) {
  for (int64_t point = 0; point < map->points; point++)
    cells[point] = cell_of(map, point);
  for (int which = 0; which < TENSORS; which++)
    for (int64_t i = 0; i < pass->in[which].rows * pass->in[which].cols; i++)
      in[which][i] =
          (float)value_load(pass->in[which].dtype, pass->in[which].data, stored_at(run, pass, which, i));
  const BevCase bev = {.points = map->points,
                       .cell_count = map->batch * map->cells.at[0] * map->cells.at[1] * map->cells.at[2],
                       .channels = (int)((const j3d_bev_problem *)run->problem)->channels,
                       .cells = cells,
                       .features = in[FEATURES],
                       .depth = pass->in[DEPTH].data ? in[DEPTH] : NULL,
                       .depths = (int)map->depths,
                       .image_pixels = (int)(map->height * map->width)};
  if (pass->out[GRID].data)
    bev_reference(&bev, out[GRID], NULL);
  else
    bev_reference_backward(&bev, in[GRID], out[FEATURES], out[DEPTH]);
  for (int which = 0; which < TENSORS; which++)
    for (int64_t i = 0; i < pass->out[which].rows * pass->out[which].cols; i++)
      value_store(pass->out[which].dtype, pass->out[which].data, stored_at(run, pass, which, i),
                  out[which][i]);
}

static j3d_status run_pass(const j3d_run *run, const Pass *pass) {
  const j3d_run *first = run;
  while (first->earlier)
    first = first->earlier;
  const j3d_bev_map_call *map = first->call;
  REQUIRE(!map->starts.data && !map->ranks_bev.data, "the reference takes `coords` or `positions` alone");
  float *in[TENSORS];
  double *out[TENSORS];
  int32_t *cells = calloc(map->points + 1, sizeof *cells);
  bool has_memory = cells;
  for (int i = 0; i < TENSORS; i++) {
    const j3d_tensor *shape = pass->out[i].data ? &pass->out[i] : &pass->in[i];
    in[i] = calloc(pass->in[i].rows * pass->in[i].cols + 1, sizeof(float));
    out[i] = calloc(shape->rows * shape->cols + 1, sizeof(double));
    has_memory &= in[i] && out[i];
  }
  if (has_memory)
    compute(run, pass, map, cells, in, out);
  for (int i = 0; i < TENSORS; i++) {
    free(in[i]);
    free(out[i]);
  }
  free(cells);
  return has_memory ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status bev_pool_reference(const j3d_run *run) {
  const j3d_bev_call *call = run->call;
  return run_pass(run, &(Pass){.in = {call->features}, .out[GRID] = call->grid});
}

j3d_status bev_backward_reference(const j3d_run *run) {
  const j3d_bev_backward_call *call = run->call;
  return run_pass(run, &(Pass){.in[GRID] = call->grad_grid, .out = {call->grad_features}});
}

j3d_status bev_fused_reference(const j3d_run *run) {
  const j3d_bev_fused_call *call = run->call;
  return run_pass(run, &(Pass){.in = {call->features, call->depth}, .out[GRID] = call->grid});
}

j3d_status bev_fused_backward_reference(const j3d_run *run) {
  const j3d_bev_fused_backward_call *call = run->call;
  return run_pass(
      run, &(Pass){{call->features, call->depth, call->grad_grid}, {call->grad_features, call->grad_depth}});
}
