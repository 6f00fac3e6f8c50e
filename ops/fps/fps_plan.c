/* The public calls of farthest point sampling. */
#include <inttypes.h>
#include <stdlib.h>

#include "autotune/selection.h"
#include "ops/fps/fps.h"
#include "templates/fps/fps.h"

struct j3d_fps_plan {
  j3d_context *context;
  Selection selection;
};

static j3d_status make_plan(j3d_context *context, const j3d_fps_desc *desc, j3d_fps_plan *plan) {
  Params given = {0};
  Problem problem;
  plan->context = context;
  TRY(params_set(&given, "dtype", j3d_dtype_name(desc->dtype)));
  TRY(problem_make(&FPS, &given, &problem));
  return selection_create(context, &problem, &(Wishes){desc->points, desc->variant, desc->stream},
                          &plan->selection);
}

j3d_status j3d_fps_plan_create(j3d_context *context, const j3d_fps_desc *desc, j3d_fps_plan **plan) {
  REQUIRE_POINTER(plan);
  *plan = NULL;
  j3d_fps_desc known;
  TRY(READ_SIZED(j3d_fps_desc, &known, desc));
  j3d_fps_plan *made = calloc(1, sizeof *made);
  const j3d_status status = made ? make_plan(context, &known, made) : OUT_OF_MEMORY();
  if (status == J3D_OK)
    *plan = made;
  else
    j3d_fps_plan_destroy(made);
  return status;
}

void j3d_fps_plan_destroy(j3d_fps_plan *plan) {
  if (plan)
    selection_free(&plan->selection);
  free(plan);
}

j3d_status j3d_fps_plan_choice(const j3d_fps_plan *plan, int64_t points, j3d_choice *choice) {
  REQUIRE_POINTER(plan);
  return selection_describe(&plan->selection, points, choice);
}

j3d_status j3d_fps_workspace_bytes(const j3d_fps_plan *plan, const j3d_fps_args *args, size_t *bytes) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(args);
  REQUIRE_POINTER(bytes);
  *bytes = fps_workspace_bytes(1, args->points.rows);
  return J3D_OK;
}

j3d_status fps_launch(j3d_context *context, const LoadedVariant *variant, const j3d_fps_args *args,
                      j3d_stream stream) {
  const int64_t clouds = args->indices.rows;
  const FpsArgs launch = {.points = args->points.data,
                          .indices = args->indices.data,
                          .distances = args->workspace,
                          .device_count = args->points.device_rows,
                          .fault = context->fault,
                          .indices_stride = tensor_stride(&args->indices),
                          .point_stride = (int)tensor_stride(&args->points),
                          .capacity = (int)(args->points.rows / clouds),
                          .samples = (int)args->indices.cols};
  return LAUNCH(context, variant->modules[0], 0, clouds, launch, stream);
}

j3d_status j3d_fps(const j3d_fps_plan *plan, const j3d_fps_args *args, j3d_stream stream) {
  REQUIRE_POINTER(plan);
  j3d_fps_args known;
  TRY(READ_SIZED(j3d_fps_args, &known, args));
  TRY(tensor_check("points", &known.points, J3D_F32, ANY_EXTENT, 3));
  TRY(tensor_check("indices", &known.indices, J3D_I32, ANY_EXTENT, ANY_EXTENT));
  const int64_t clouds = known.indices.rows, samples = known.indices.cols, rows = known.points.rows;
  REQUIRE(clouds ? rows % clouds == 0 : rows == 0,
          "%" PRId64 " points do not make %" PRId64 " equal clouds, one for each row of `indices`", rows,
          clouds);
  if (!clouds || !samples)
    return J3D_OK;

  const int64_t points = rows / clouds;
  const bool counted_on_device = known.points.device_rows != NULL;
  size_t needed;
  REQUIRE(samples <= points, "%" PRId64 " samples were asked of %" PRId64 " points", samples, points);
  REQUIRE(!counted_on_device || clouds == 1,
          "`points` has a count on the device, which needs 1 cloud, not %" PRId64, clouds);
  TRY(j3d_fps_workspace_bytes(plan, &known, &needed));
  TRY(buffer_check("workspace", known.workspace, known.workspace_bytes, needed, "j3d_fps_workspace_bytes"));
  const Selection *selection = &plan->selection;
  return fps_launch(plan->context, &selection->variants[selection_pick(selection, points, counted_on_device)],
                    &known, stream);
}
