/* Points in boxes, as one kernel. */
#include <jit3d/ops/points_in_boxes.h>

#include "ops/boxes/boxes.h"

static j3d_status find_boxes(const j3d_run *run) {
  const j3d_points_in_boxes_call *call = run->call;
  const PointsInBoxesArgs args = {BOX_SCENE(run, call), call->first.data, rows_of(&call->mask)};
  TRY(equal_shares_check(call->batch, call->rows, &call->offsets));
  return launch_threads(run, 0, call->rows, &args, sizeof args);
}

const Implementation points_in_boxes_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(points_in_boxes), find_boxes, .reference = points_in_boxes_reference,
                                .sample = points_in_boxes_sample},
                               {0}},
};
