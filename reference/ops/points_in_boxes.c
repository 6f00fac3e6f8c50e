/* Points in boxes and their pooling, on the host: box after box, each against all of its sample's points. */
#include <inttypes.h>
#include <string.h>

#include <jit3d/ops/points_in_boxes.h>
#include <jit3d/ops/roi_pool.h>

#include "base/status.h"
#include "reference/boxes.h"
#include "reference/ops/boxes.h"

typedef struct {
  j3d_tensor boxes, points, offsets;
  int64_t batch, box_count;
  float margin;
  bool z_is_bottom;
} Scene;

#define SCENE_OF(call)                                                                                       \
  {                                                                                                          \
    (call)->boxes, (call)->points, (call)->offsets, (call)->batch, (call)->box_count, (float)(call)->margin, \
        (call)->z_is_bottom                                                                                  \
  }

j3d_status equal_shares_check(int64_t batch, int64_t rows, const j3d_tensor *offsets) {
  REQUIRE(offsets->data || (batch ? rows % batch : rows) == 0,
          "%" PRId64 " samples cannot share %" PRId64 " `points` equally; give `offsets`", batch, rows);
  return J3D_OK;
}

static j3d_status scene_check(const Scene *scene) {
  const int32_t *offsets = scene->offsets.data;
  for (int64_t i = 0; offsets && i <= scene->batch; i++) {
    const int64_t rows = scene->points.rows, most = i ? rows : 0;
    const int64_t least = i == scene->batch ? rows : i ? offsets[i - 1] : 0;
    if (offsets[i] < least || offsets[i] > most)
      return FAIL(J3D_ERROR_DATA,
                  "entry %" PRId64 " of `offsets` is %d, but must be from %" PRId64 " to %" PRId64, i,
                  offsets[i], least, most);
  }
  return equal_shares_check(scene->batch, scene->points.rows, &scene->offsets);
}

/* The points that one box holds, in order. */
typedef struct {
  const j3d_tensor *points;
  BoxFrame frame;
  int64_t row, end;
  float local[3];
} Search;

static int64_t first_row_of(const Scene *scene, int64_t sample) {
  return scene->offsets.data ? *int_row(&scene->offsets, sample)
                             : sample * (scene->points.rows / scene->batch);
}

static Search search_box(const Scene *scene, int64_t box) {
  const int64_t sample = box / scene->box_count;
  return (Search){.points = &scene->points,
                  .frame = box_frame(float_row(&scene->boxes, box), scene->margin, scene->z_is_bottom),
                  .row = first_row_of(scene, sample) - 1,
                  .end = first_row_of(scene, sample + 1)};
}

static bool find_next(Search *search) {
  float local[3];
  for (int64_t row = search->row + 1; row < search->end; row++)
    if (box_holds(&search->frame, float_row(search->points, row), local)) {
      search->row = row;
      memcpy(search->local, local, sizeof local);
      return true;
    }
  return false;
}

/* Sets every byte of a tensor that may be absent. */
static void fill(const j3d_tensor *tensor, int byte) {
  const size_t bytes = tensor->data ? j3d_dtype_bytes(tensor->dtype) : 0;
  for (int64_t row = 0; bytes && row < tensor->rows; row++)
    memset(host_row(tensor, row, bytes), byte, tensor->cols * bytes);
}

j3d_status points_in_boxes_reference(const j3d_run *run) {
  const j3d_points_in_boxes_call *call = run->call;
  const Scene scene = SCENE_OF(call);
  TRY(scene_check(&scene));
  fill(&call->first, -1);
  fill(&call->mask, 0);
  for (int64_t box = call->boxes.rows - 1; box >= 0; box--) /* so that the first is written last */
    for (Search search = search_box(&scene, box); find_next(&search);) {
      if (call->first.data)
        *int_row(&call->first, search.row) = (int32_t)(box % call->box_count);
      if (call->mask.data)
        ((uint8_t *)host_row(&call->mask, box % call->box_count, 1))[search.row] = true;
    }
  return J3D_OK;
}

/* ---- Pooling ---- */

/* Among the cells of all boxes. */
static int64_t cell_of(const Scene *scene, const j3d_integers *grid, int64_t box, const float local[3]) {
  const float *sizes = float_row(&scene->boxes, box) + 3;
  int64_t cell = box;
  for (int axis = 0; axis < 3; axis++) {
    const float cells = (float)grid->at[axis],
                place = (local[axis] + sizes[axis] / 2) / (sizes[axis] / cells);
    cell = cell * grid->at[axis] + (int64_t)fminf(fmaxf(place, 0), cells - 1);
  }
  return cell;
}

static void add_to_cell(const j3d_roi_grid_pool_call *call, int64_t cell, int64_t row, bool is_first) {
  for (int64_t channel = 0; channel < call->channels; channel++) {
    const float value = float_row(&call->features, row)[channel];
    float *pooled = &float_row(&call->pooled, cell)[channel];
    if (call->average) {
      *pooled += value;
    } else if (is_first || value > *pooled || (isnan(value) && !isnan(*pooled))) {
      *pooled = value;
      int_row(&call->argmax, cell)[channel] = (int32_t)row;
    }
  }
}

j3d_status roi_grid_pool_reference(const j3d_run *run) {
  const j3d_roi_grid_pool_call *call = run->call;
  const Scene scene = SCENE_OF(call);
  int32_t *counts = call->counts.data, *last = call->last.data;
  TRY(scene_check(&scene));
  fill(&call->pooled, 0);
  fill(&call->counts, 0);
  fill(&call->last, -1);
  fill(&call->argmax, -1);
  for (int64_t box = 0; box < call->boxes.rows; box++)
    for (Search search = search_box(&scene, box); find_next(&search);) {
      const int64_t cell = cell_of(&scene, &call->grid, box, search.local);
      if (counts[cell] < call->max_points) {
        add_to_cell(call, cell, search.row, counts[cell]++ == 0);
        last[cell] = (int32_t)search.row;
      }
    }
  for (int64_t cell = 0; call->average && cell < call->pooled.rows; cell++)
    for (int64_t channel = 0; counts[cell] && channel < call->channels; channel++)
      float_row(&call->pooled, cell)[channel] /= (float)counts[cell];
  return J3D_OK;
}

j3d_status roi_grid_pool_backward_reference(const j3d_run *run) {
  const j3d_roi_grid_pool_backward_call *call = run->call;
  const Scene scene = SCENE_OF(call);
  const int32_t *counts = call->counts.data, *last = call->last.data;
  TRY(scene_check(&scene));
  fill(&call->grad_features, 0);
  for (int64_t box = 0; box < call->boxes.rows; box++)
    for (Search search = search_box(&scene, box); find_next(&search);) {
      const int64_t cell = cell_of(&scene, &call->grid, box, search.local);
      for (int64_t channel = 0; channel < call->channels; channel++)
        if (call->average ? search.row <= last[cell] : search.row == int_row(&call->argmax, cell)[channel])
          float_row(&call->grad_features, search.row)[channel] +=
              float_row(&call->grad_pooled, cell)[channel] / (call->average ? (float)counts[cell] : 1);
    }
  return J3D_OK;
}

j3d_status roi_point_pool_reference(const j3d_run *run) {
  const j3d_roi_point_pool_call *call = run->call;
  const Scene scene = SCENE_OF(call);
  TRY(scene_check(&scene));
  fill(&call->pooled, 0);
  fill(&call->indices, -1);
  for (int64_t box = 0; box < call->boxes.rows; box++) {
    int32_t *indices = int_row(&call->indices, box), count = 0;
    for (Search search = search_box(&scene, box); count < call->samples && find_next(&search);)
      indices[count++] = (int32_t)search.row;
    ((int32_t *)call->counts.data)[box] = count;
    for (int64_t place = 0; count && place < call->samples; place++) {
      float *pooled = float_row(&call->pooled, box * call->samples + place);
      indices[place] = indices[place % count];
      memcpy(pooled, float_row(&call->points, indices[place]), 3 * sizeof *pooled);
      if (call->channels)
        memcpy(pooled + 3, float_row(&call->features, indices[place]), call->channels * sizeof *pooled);
    }
  }
  return J3D_OK;
}

/* ---- Inputs ---- */

static j3d_status fill_scene(const Scene *scene) {
  boxes_generate(&scene->boxes, scene->box_count, 2);
  for (int64_t row = 0; row < scene->points.rows; row++)
    box_nearby_point(row, max_i64(min_i64(scene->box_count, CLUSTERED_OBJECTS), 1),
                     float_row(&scene->points, row));
  return J3D_OK;
}

j3d_status points_in_boxes_sample(const j3d_run *run) {
  const j3d_points_in_boxes_call *call = run->call;
  return fill_scene(&(Scene)SCENE_OF(call));
}

j3d_status roi_grid_pool_sample(const j3d_run *run) {
  const j3d_roi_grid_pool_call *call = run->call;
  return fill_scene(&(Scene)SCENE_OF(call));
}

j3d_status roi_point_pool_sample(const j3d_run *run) {
  const j3d_roi_point_pool_call *call = run->call;
  return fill_scene(&(Scene)SCENE_OF(call));
}
