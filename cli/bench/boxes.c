/* The benchmarks of rotated boxes. Each fills in one call, which is checked against the host's geometry. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/ops/box_overlap.h>
#include <jit3d/ops/points_in_boxes.h>

#include "base/numbers.h"
#include "cli/bench/bench.h"
#include "cli/bench/street.h"
#include "reference/boxes.h"

enum { EMULATED_SHARE = 16, MOST_HOST_ARRAYS = 4 };

#define IOU_TOLERANCE 1e-5
#define ROI_MARGIN 1e-5f

typedef struct {
  const Bench *bench;
  j3d_operation_plan *plan;
  union {
    j3d_call head;
    j3d_box_overlap_call overlap;
    j3d_box_nms_call nms;
    j3d_points_in_boxes_call points;
  } call;
  Measurement result;
  void *arrays[MOST_HOST_ARRAYS]; /* on the host, and freed at the end */
} Job;

/* Without --data, an emulator takes less. */
static int64_t scaled(const Bench *bench, int64_t size) {
  return !bench->folder && session_is_emulated(bench->session) ? size / EMULATED_SHARE : size;
}

void bench_boxes_name(const Bench *bench, char *name, size_t capacity) {
  const Workload *work = bench->workload;
  const int64_t count = scaled(bench, work->boxes);
  if (work->measure == BOX_IOU)
    snprintf(name, capacity, "boxes/iou/%" PRId64 "x%" PRId64, count, count);
  else if (work->measure == BOX_NMS)
    snprintf(name, capacity, "boxes/nms/%" PRId64, count);
  else
    snprintf(name, capacity, "boxes/in-boxes/%s/%" PRId64, bench->folder ? "scan" : "cars", count);
}

static j3d_status run_call(void *state) {
  const Job *job = state;
  return j3d_op_run(job->plan, &job->call.head, NULL);
}

/* Plans the call, gives it a workspace and runs it once. */
static bool start(Job *job, int64_t size, bool has_variants) {
  Session *session = job->bench->session;
  j3d_buffer *workspace = &job->call.head.workspace;
  const j3d_operation_plan_desc desc = {.size = sizeof desc,
                                        .operation = job->call.head.op,
                                        .parameters = "",
                                        .sizes = {size, size, size},
                                        .variant = has_variants ? job->bench->variant : NULL};
  return ok(j3d_operation_plan_create(session->context, &desc, &job->plan)) &&
         ok(j3d_operation_plan_choice(job->plan, size, &job->result.choice)) &&
         ok(j3d_op_measure(job->plan, &job->call.head)) &&
         (!workspace->bytes || session_allocate(session, workspace->bytes, &workspace->data)) &&
         ok(run_call(job));
}

static bool make_floats(int64_t count, void **array) {
  return (*array = calloc(count + 1, sizeof(float))) || FAILED("out of memory");
}

static bool upload_clustered(const Job *job, uint64_t seed, int64_t count, void **host, j3d_tensor *boxes) {
  if (!make_floats(7 * count, host))
    return false;
  for (int64_t i = 0; i < count; i++)
    box_clustered(seed, i, (float *)*host + 7 * i);
  return session_tensor(job->bench->session, *host, J3D_F32, count, 7, boxes);
}

static bool check_iou(Job *job, int64_t count) {
  Session *session = job->bench->session;
  job->call.overlap = (j3d_box_overlap_call)J3D_BOX_OVERLAP_CALL_INIT;
  j3d_box_overlap_call *call = &job->call.overlap;
  if (!upload_clustered(job, 2, count, &job->arrays[0], &call->a) ||
      !upload_clustered(job, 3, count, &job->arrays[1], &call->b) ||
      !session_tensor(session, NULL, J3D_F32, count, count, &call->overlap) ||
      !start(job, count * count, true) || !session_fetch(session, &call->overlap, &job->arrays[2]))
    return false;
  const j3d_tensor a = {job->arrays[0], .cols = 7}, b = {job->arrays[1], .cols = 7};
  const float *ious = job->arrays[2];
  for (int64_t i = 0; i < count * count; i++) {
    const Box row = box_at(&a, i / count, 2), column = box_at(&b, i % count, 2);
    const double expected = box_iou(&row, &column);
    if (!(fabs(ious[i] - expected) <= IOU_TOLERANCE))
      return FAILED("the IoU of boxes %" PRId64 " and %" PRId64 " is %g, not %g", i / count, i % count,
                    ious[i], expected);
    job->result.outputs += ious[i] > 0;
  }
  return true;
}

static bool check_nms(Job *job, int64_t count) {
  Session *session = job->bench->session;
  job->call.nms = (j3d_box_nms_call)J3D_BOX_NMS_CALL_INIT;
  j3d_box_nms_call *call = &job->call.nms;
  call->threshold = 0.7;
  call->box_count = call->limit = count;
  if (!upload_clustered(job, 2, count, &job->arrays[0], &call->boxes) || !make_floats(count, &job->arrays[1]))
    return false;
  for (int64_t i = 0; i < count; i++)
    ((float *)job->arrays[1])[i] = box_score(i, count);
  if (!session_tensor(session, job->arrays[1], J3D_F32, 1, count, &call->scores) ||
      !session_tensor(session, NULL, J3D_I32, 1, count, &call->kept) ||
      !session_tensor(session, NULL, J3D_I32, 1, 1, &call->counts) || !start(job, count, true) ||
      !session_fetch(session, &call->kept, &job->arrays[2]) ||
      !session_fetch(session, &call->counts, &job->arrays[3]))
    return false;
  j3d_box_nms_call on_host = *call;
  on_host.boxes.data = job->arrays[0];
  on_host.scores.data = job->arrays[1];
  on_host.kept.data = job->arrays[2];
  on_host.counts.data = job->arrays[3];
  job->result.outputs = *int_row(&on_host.counts, 0);
  return box_nms_is_right(&on_host, 0) || FAILED("the kept boxes differ from the reference's");
}

static bool compare_first_boxes(Job *job, const float *points, const float *rois, const int32_t *first) {
  const int64_t rows = job->call.points.points.rows, count = job->call.points.boxes.rows;
  for (int64_t box = 0; box < count; box++) {
    const BoxFrame frame = box_frame(rois + 7 * box, ROI_MARGIN, false);
    for (int64_t row = 0; row < rows; row++) {
      float local[3];
      const bool is_open = first[row] == -1 || first[row] >= box, is_named = first[row] == box;
      if (first[row] < -1 || first[row] >= count ||
          (is_open && box_holds(&frame, points + 3 * row, local) != is_named))
        return FAILED("point %" PRId64 " is given box %d, which is wrong", row, first[row]);
      job->result.outputs += is_named;
    }
  }
  return true;
}

static bool check_points_in_boxes(Job *job, int64_t count, const char *path) {
  Session *session = job->bench->session;
  job->call.points = (j3d_points_in_boxes_call)J3D_POINTS_IN_BOXES_CALL_INIT;
  j3d_points_in_boxes_call *call = &job->call.points;
  call->margin = ROI_MARGIN;
  int64_t rows = scaled(job->bench, job->bench->workload->data->size);
  void **points = &job->arrays[0], **rois = &job->arrays[1], **first = &job->arrays[2];
  return load_points(path, points, &rows) && make_floats(7 * count, rois) &&
         place_rois(*points, rows, count, *rois) &&
         session_tensor(session, *points, J3D_F32, rows, 3, &call->points) &&
         session_tensor(session, *rois, J3D_F32, count, 7, &call->boxes) &&
         session_tensor(session, NULL, J3D_I32, rows, 1, &call->first) && start(job, rows, false) &&
         session_fetch(session, &call->first, first) && compare_first_boxes(job, *points, *rois, *first);
}

bool bench_boxes(const Bench *bench, const char *path) {
  const Measure measure = bench->workload->measure;
  const int64_t count = scaled(bench, bench->workload->boxes);
  Job job = {.bench = bench};
  const bool fine = (measure == BOX_IOU   ? check_iou(&job, count)
                     : measure == BOX_NMS ? check_nms(&job, count)
                                          : check_points_in_boxes(&job, count, path)) &&
                    session_time(bench->session, run_call, &job, &job.result.microseconds);
  job.result.bytes = (int64_t)job.call.head.workspace.bytes;
  if (fine)
    bench_print(bench, &job.result);
  j3d_operation_plan_destroy(job.plan);
  for (int i = 0; i < MOST_HOST_ARRAYS; i++)
    free(job.arrays[i]);
  return fine;
}
