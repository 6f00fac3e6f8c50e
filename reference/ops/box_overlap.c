/* The overlap of boxes and their suppression, on the host. */
#include <inttypes.h>
#include <string.h>

#include <jit3d/ops/box_overlap.h>

#include "base/status.h"
#include "reference/boxes.h"
#include "reference/ops/boxes.h"

j3d_status box_dims_check(int64_t dims, int64_t columns) {
  REQUIRE(dims == 2 || columns == 7, "`dims` is 3, but boxes of 5 `columns` have no height");
  return J3D_OK;
}

static float overlap_of(const Box *a, const Box *b, int64_t measure) {
  if (measure == J3D_BOX_OVERLAP_MEASURE_IOU)
    return (float)box_iou(a, b);
  const double shared = box_intersection(a, b);
  return (float)(measure == J3D_BOX_OVERLAP_MEASURE_IOF && shared > 0 ? shared / box_volume(a) : shared);
}

j3d_status box_overlap_reference(const j3d_run *run) {
  const j3d_box_overlap_call *call = run->call;
  TRY(box_dims_check(call->dims, call->columns));
  for (int64_t row = 0; row < call->a.rows; row++) {
    const Box a = box_at(&call->a, row, call->dims);
    const int64_t first = row / call->a_count * call->b_count;
    for (int64_t column = 0; column < call->b_count; column++) {
      const Box b = box_at(&call->b, first + column, call->dims);
      float_row(&call->overlap, row)[column] = overlap_of(&a, &b, call->measure);
    }
  }
  return J3D_OK;
}

j3d_status box_overlap_aligned_reference(const j3d_run *run) {
  const j3d_box_overlap_aligned_call *call = run->call;
  TRY(box_dims_check(call->dims, call->columns));
  for (int64_t row = 0; row < call->pairs; row++) {
    const Box a = box_at(&call->a, row, call->dims), b = box_at(&call->b, row, call->dims);
    *float_row(&call->overlap, row) = overlap_of(&a, &b, call->measure);
  }
  return J3D_OK;
}

j3d_status box_nms_reference(const j3d_run *run) {
  return box_nms_on_host(run->call) ? J3D_OK : OUT_OF_MEMORY();
}

j3d_status box_nms_verify(const j3d_run *run) {
  const j3d_box_nms_call *call = run->call;
  for (int64_t sample = 0; sample < call->batch; sample++)
    if (!box_nms_is_right(call, sample))
      return FAIL(J3D_ERROR_MISMATCH, "`kept` or `counts` is wrong for sample %" PRId64, sample);
  return J3D_OK;
}

/* ---- Inputs ---- */

void boxes_generate(const j3d_tensor *boxes, int64_t count, uint64_t seed) {
  for (int64_t row = 0; row < boxes->rows; row++) {
    float box[7];
    box_clustered(seed + 2 * (row / count), row % count, box);
    const float flat[] = {box[0], box[1], box[3], box[4], box[6]};
    memcpy(float_row(boxes, row), boxes->cols == 7 ? box : flat, boxes->cols * sizeof *box);
  }
}

j3d_status box_overlap_sample(const j3d_run *run) {
  const j3d_box_overlap_call *call = run->call;
  boxes_generate(&call->a, call->a_count, 2);
  boxes_generate(&call->b, call->b_count, 3);
  return J3D_OK;
}

j3d_status box_overlap_aligned_sample(const j3d_run *run) {
  const j3d_box_overlap_aligned_call *call = run->call;
  boxes_generate(&call->a, call->pairs, 2);
  boxes_generate(&call->b, call->pairs, 3);
  return J3D_OK;
}

j3d_status box_nms_sample(const j3d_run *run) {
  const j3d_box_nms_call *call = run->call;
  boxes_generate(&call->boxes, call->box_count, 2);
  return J3D_OK;
}
