/* The first Gaussians: a ball at each point, as wide as the distance to its neighbours; or a given scene. */
#include <float.h>
#include <inttypes.h>

#include "train/trainer.h"

enum { NEAREST = 4 }; /* with the point itself */

/* The gradients of the quaternions have just the room for the distances, and the moments for the indices. */
static j3d_status search(j3d_trainer *trainer, const j3d_operation_plan *plan, j3d_buffer *tree,
                         float *squares) {
  j3d_point_index_call index = J3D_POINT_INDEX_CALL_INIT;
  index.points = part_of(trainer, PARAMETERS, MEANS);
  TRY(j3d_op_measure(plan, &index.head));
  TRY(reserve(trainer, tree, index.index.bytes, 0));
  index.index = *tree;
  TRY(run_operator(trainer, plan, &index.head));

  j3d_knn_call knn = J3D_KNN_CALL_INIT;
  knn.rows = trainer->count;
  knn.index = *tree;
  knn.k = NEAREST;
  knn.indices = i32_at(trainer->sets[FIRST_MOMENTS][QUATS].data, trainer->count, NEAREST);
  knn.squared_distances = part_of(trainer, GRADIENTS, QUATS);
  TRY(run_operator(trainer, plan, &knn.head));
  return j3d_download(trainer->context, squares, knn.squared_distances.data,
                      trainer->count * sizeof(float[NEAREST]), trainer->stream);
}

static j3d_status find_neighbours(j3d_trainer *trainer, float *squares) {
  const j3d_operation_plan_desc desc = {.size = sizeof desc,
                                        .operation = "neighbours",
                                        .parameters = "",
                                        .sizes = {trainer->count, trainer->count, trainer->count}};
  j3d_operation_plan *plan;
  j3d_buffer tree = {0};
  TRY(j3d_operation_plan_create(trainer->context, &desc, &plan));
  const j3d_status status = search(trainer, plan, &tree, squares);
  j3d_free(trainer->context, tree.data);
  j3d_operation_plan_destroy(plan);
  return status;
}

/* A point with too few neighbours, or only duplicates, still gets a size. */
static float first_log_scale(const j3d_trainer *trainer, const float squares[NEAREST]) {
  const double mean = sqrt(((double)squares[1] + squares[2] + squares[3]) / (NEAREST - 1));
  const double distance = isfinite(mean) ? fmax(mean, 1e-5 * trainer->extent) : 0.01 * trainer->extent;
  return (float)log(trainer->recipe.first_scale * distance);
}

static j3d_status upload_part(const j3d_trainer *trainer, Part part, const float *values) {
  return j3d_upload(trainer->context, trainer->sets[PARAMETERS][part].data, values,
                    part_bytes(trainer, part, trainer->count), trainer->stream);
}

/* Of too many points, an even sample is taken. `values` has room for four floats a Gaussian. */
static j3d_status set_parameters(j3d_trainer *trainer, const float *points, const float *colours,
                                 int64_t given, float *values) {
  const double constant_harmonic = 0.28209479177387814;
  const int64_t count = trainer->count;
  for (int64_t i = 0; i < 3 * count; i++)
    values[i] = points[i / 3 * given / count * 3 + i % 3];
  TRY(upload_part(trainer, MEANS, values));

  TRY(find_neighbours(trainer, values));
  for (int64_t row = 0; row < count; row++)
    values[3 * row] = values[3 * row + 1] = values[3 * row + 2] =
        first_log_scale(trainer, &values[NEAREST * row]);
  TRY(upload_part(trainer, LOG_SCALES, values));

  for (int64_t i = 0; i < 4 * count; i++)
    values[i] = i % 4 ? 0 : 1;
  TRY(upload_part(trainer, QUATS, values));

  for (int64_t row = 0; row < count; row++)
    values[row] = (float)logit(trainer->recipe.first_opacity);
  TRY(upload_part(trainer, LOGIT_OPACITIES, values));

  for (int64_t i = 0; i < 3 * count; i++)
    values[i] = (float)((colours[i / 3 * given / count * 3 + i % 3] - 0.5) / constant_harmonic);
  return upload_part(trainer, SH_CONSTANT, values);
}

static j3d_status clear(const j3d_trainer *trainer, j3d_buffer buffer) {
  return j3d_fill(trainer->context, buffer.data, 0, buffer.bytes, trainer->stream);
}

static j3d_status clear_history(const j3d_trainer *trainer) {
  for (Part part = 0; part < PARTS; part++) {
    TRY(clear(trainer, trainer->sets[FIRST_MOMENTS][part]));
    TRY(clear(trainer, trainer->sets[SECOND_MOMENTS][part]));
  }
  return clear(trainer, trainer->statistics);
}

/* Cameras that are all but in one place, as on a tripod, do not tell the size of their scene. */
static double extent_with(const j3d_trainer *trainer, const float *points, int64_t count) {
  const double least_parallax = 0.02;
  const double *centre = trainer->centre;
  double log_sum = 0;
  int64_t apart = 0;
  for (const float *at = points; at < points + 3 * count; at += 3) {
    const double distance = hypot(hypot(at[0] - centre[0], at[1] - centre[1]), at[2] - centre[2]);
    log_sum += distance > 0 ? log(distance) : 0;
    apart += distance > 0;
  }
  const double typical = apart ? exp(log_sum / (double)apart) : 1;
  return trainer->extent < least_parallax * typical ? typical : trainer->extent;
}

j3d_status start_from_points(j3d_trainer *trainer, const float *points, const float *colours, int64_t count) {
  REQUIRE(points && colours && count > 0 && count <= INT32_MAX,
          "training needs a checkpoint, or `points` and `colours`; `point_count` is %" PRId64, count);
  for (int64_t i = 0; i < 3 * count; i++)
    REQUIRE(isfinite(points[i]) && isfinite(colours[i]), "point %" PRId64 " or its colour is not finite",
            i / 3);
  trainer->extent = extent_with(trainer, points, count);
  trainer->count = min_i64(count, trainer->recipe.max_gaussians);
  TRY(reserve_gaussians(trainer, trainer->count));
  float *values = calloc(trainer->count, sizeof(float[4]));
  const j3d_status status =
      values ? set_parameters(trainer, points, colours, count, values) : OUT_OF_MEMORY();
  free(values);
  TRY(status);
  TRY(clear(trainer, trainer->sets[PARAMETERS][SH_REST]));
  return clear_history(trainer);
}

/* ---- From a scene ---- */

/* `values` has room for the scene's harmonics. Logarithms and logits are kept finite. */
static j3d_status import_scene(const j3d_trainer *trainer, const j3d_train_scene *scene, float *values) {
  const int64_t count = trainer->count, rest = part_width(trainer->sh_degree, SH_REST);
  TRY(upload_part(trainer, MEANS, scene->means));
  TRY(upload_part(trainer, QUATS, scene->quats));

  for (int64_t i = 0; i < 3 * count; i++)
    values[i] = logf(fmaxf(scene->scales[i], FLT_MIN));
  TRY(upload_part(trainer, LOG_SCALES, values));

  for (int64_t row = 0; row < count; row++)
    values[row] = (float)logit(fminf(fmaxf(scene->opacities[row], FLT_EPSILON), 1 - FLT_EPSILON));
  TRY(upload_part(trainer, LOGIT_OPACITIES, values));

  for (int64_t row = 0; row < count; row++) {
    const float *sh = &scene->sh[row * (3 + rest)];
    memcpy(&values[3 * row], sh, sizeof(float[3]));
    memcpy(&values[3 * count + rest * row], sh + 3, rest * sizeof(float));
  }
  TRY(upload_part(trainer, SH_CONSTANT, values));
  return upload_part(trainer, SH_REST, values + 3 * count);
}

j3d_status start_from_scene(j3d_trainer *trainer, const j3d_train_scene *scene, int64_t count) {
  REQUIRE(count > 0 && count <= MOST_GAUSSIANS,
          "`point_count` is %" PRId64 ", but `scene` must have 1 to %d Gaussians", count, MOST_GAUSSIANS);
  TRY(reserve_gaussians(trainer, count));
  trainer->count = count;
  trainer->extent = trainer->extent > 0 ? trainer->extent : 1;
  float *values = malloc(part_bytes(trainer, SH_CONSTANT, count) + part_bytes(trainer, SH_REST, count));
  const j3d_status status = values ? import_scene(trainer, scene, values) : OUT_OF_MEMORY();
  free(values);
  return status ?: clear_history(trainer);
}
