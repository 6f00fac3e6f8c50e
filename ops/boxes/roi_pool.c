/* Pooling the points in boxes, into a grid or as they are. */
#include <jit3d/ops/roi_pool.h>

#include "ops/boxes/boxes.h"

/* The forward and the backward call have these in common. */
#define GRID_ARGS(run, call)                                                                                 \
  .scene = BOX_SCENE(run, call), .grid = {(call)->grid.at[0], (call)->grid.at[1], (call)->grid.at[2]},       \
  .channels = (int)(call)->channels, .counts = (call)->counts.data, .last = (call)->last.data,               \
  .argmax = (call)->argmax.data

static j3d_status measure_grid_pool(const j3d_run *run) {
  j3d_roi_grid_pool_call *call = run->call;
  if (run->variant) /* the host needs no workspace */
    call->head.workspace.bytes = call->box_count * call->rows * sizeof(int);
  return J3D_OK;
}

static j3d_status grid_pool(const j3d_run *run) {
  const j3d_roi_grid_pool_call *call = run->call;
  const RoiGridArgs args = {GRID_ARGS(run, call), .max_points = (int)call->max_points,
                            .features = rows_of(&call->features), .pooled = call->pooled.data,
                            .earlier = call->head.workspace.data};
  TRY(equal_shares_check(call->batch, call->rows, &call->offsets));
  TRY(launch_threads(run, ROI_LIST_CELLS, call->boxes.rows * constant_of(run, "LISTERS"), &args,
                     sizeof args));
  return launch_threads(run, ROI_POOL_CELLS, call->pooled.rows * call->channels, &args, sizeof args);
}

static j3d_status grid_pool_backward(const j3d_run *run) {
  const j3d_roi_grid_pool_backward_call *call = run->call;
  const RoiGridArgs args = {GRID_ARGS(run, call), .features = rows_of(&call->grad_features),
                            .pooled = call->grad_pooled.data};
  TRY(equal_shares_check(call->batch, call->rows, &call->offsets));
  return launch_threads(run, ROI_POOL_CELLS_BACKWARD, call->rows * call->channels, &args, sizeof args);
}

static j3d_status point_pool(const j3d_run *run) {
  const j3d_roi_point_pool_call *call = run->call;
  const RoiPointArgs args = {.scene = BOX_SCENE(run, call),
                             .samples = (int)call->samples,
                             .channels = (int)call->channels,
                             .features = rows_of(&call->features),
                             .pooled = call->pooled.data,
                             .indices = call->indices.data,
                             .counts = call->counts.data};
  TRY(equal_shares_check(call->batch, call->rows, &call->offsets));
  TRY(launch_threads(run, ROI_LIST_POINTS, call->boxes.rows * constant_of(run, "LISTERS"), &args,
                     sizeof args));
  return launch_threads(run, ROI_COPY_POINTS, call->pooled.rows * constant_of(run, "WAVE"), &args,
                        sizeof args);
}

const Implementation roi_pool_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(roi_grid_pool), grid_pool, measure_grid_pool,
                                .reference = roi_grid_pool_reference, .sample = roi_grid_pool_sample},
                               {HOOKS_OF(roi_grid_pool_backward), grid_pool_backward,
                                .reference = roi_grid_pool_backward_reference},
                               {HOOKS_OF(roi_point_pool), point_pool, .reference = roi_point_pool_reference,
                                .sample = roi_point_pool_sample},
                               {0}},
};
