/* Judging the operator `fps`, cloud by cloud. */
#include "reference/fps.h"

#include <inttypes.h>
#include <stdlib.h>

#include <jit3d/operation.h>
#include <jit3d/ops/fps.h>

#include "base/numbers.h"
#include "base/status.h"
#include "reference/values.h"

/* The reference is slow, and a shorter run is a prefix of a longer one. */
enum { MOST_DISTANCES = 1 << 26 };

static int64_t entry_or(const j3d_tensor *array, int64_t index, int64_t fallback) {
  return array->data ? ((const int32_t *)array->data)[index] : fallback;
}

/* `index` is within the cloud, or -1. */
static j3d_status judge_sample(const j3d_fps_call *call, int64_t first_row, int64_t place, int64_t index) {
  const int64_t wanted = index + (index >= 0 && call->global_indices ? first_row : 0),
                got = (int64_t)value_load(call->indices.dtype, call->indices.data, place);
  if (got != wanted)
    return FAIL(J3D_ERROR_MISMATCH, "index %" PRId64 " is %" PRId64 ", not %" PRId64, place, got, wanted);
  for (int64_t axis = 0; call->gathered.data && axis < call->points.cols; axis++)
    if (element_load(&call->gathered, place, axis) !=
        (index < 0 ? 0 : element_load(&call->points, first_row + index, axis)))
      return FAIL(J3D_ERROR_MISMATCH, "row %" PRId64 " of `gathered` is not the point of its index", place);
  return J3D_OK;
}

static j3d_status judge_cloud(const j3d_fps_call *call, const double *points, int64_t cloud) {
  const int64_t share = call->rows / call->clouds, dims = call->points.cols;
  const int64_t first_row = entry_or(&call->offsets, cloud, cloud * share),
                rows = entry_or(&call->lengths, cloud,
                                entry_or(&call->offsets, cloud + 1, first_row + share) - first_row);
  const int64_t first_place = entry_or(&call->sample_offsets, cloud, cloud * call->samples),
                places =
                    entry_or(&call->sample_offsets, cloud + 1, first_place + call->samples) - first_place;
  const int64_t wanted = entry_or(&call->sample_counts, cloud, places), found = min_i64(wanted, rows),
                checked = min_i64(found, 2 + MOST_DISTANCES / max_i64(call->rows * dims, 1));
  const FpsCloud own = {points + first_row * dims, rows, (int)dims, call->points.dtype == J3D_F64,
                        entry_or(&call->starts, cloud, call->start)};
  int32_t *indices = calloc(checked + 1, sizeof *indices);
  j3d_status status = indices && fps_reference_of(&own, checked, indices) ? J3D_OK : OUT_OF_MEMORY();
  for (int64_t i = 0; status == J3D_OK && i < checked; i++)
    status = judge_sample(call, first_row, first_place + i, indices[i]);
  for (int64_t i = found; status == J3D_OK && i < places; i++)
    status = judge_sample(call, first_row, first_place + i,
                          call->padding == J3D_FPS_PADDING_FIRST_POINT && rows && i < wanted ? 0 : -1);
  free(indices);
  return status;
}

j3d_hook fps_judge;

j3d_status fps_judge(const j3d_run *run) {
  const j3d_fps_call *call = run->call;
  double *points = calloc(call->rows * call->points.cols + 1, sizeof *points);
  j3d_status status = points ? J3D_OK : OUT_OF_MEMORY();
  for (int64_t i = 0; points && i < call->rows * call->points.cols; i++)
    points[i] = value_load(call->points.dtype, call->points.data, i);
  for (int64_t cloud = 0; status == J3D_OK && cloud < call->clouds; cloud++)
    status = judge_cloud(call, points, cloud);
  free(points);
  return status;
}
