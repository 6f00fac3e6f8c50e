/* jit3d/fps.h */
#include <inttypes.h>

#include <jit3d/fps.h>

#include "ops/fps/fps.h"
#include "runtime/trace.h"

j3d_status j3d_fps_plan_create(j3d_context *context, const j3d_fps_desc *desc, j3d_fps_plan **plan) {
  j3d_fps_desc known;
  Problem problem;
  TRY(READ_DESCRIPTION(j3d_fps_desc, &known, desc, plan));
  REQUIRE(known.samples >= 0, "`samples` is %" PRId64 ", but cannot be negative", known.samples);
  TRY(problem_of("fps", &problem, "dtype=%s dims=%d few_samples=%d", j3d_dtype_name(known.dtype),
                 known.dims ? known.dims : 3, are_few_samples(known.samples)));
  return TYPED_PLAN_CREATE(context, &problem, &PLAN_OPTIONS(known, points), NULL, plan);
}

void j3d_fps_plan_destroy(j3d_fps_plan *plan) { j3d_operation_plan_destroy(untyped(plan)); }

j3d_status j3d_fps_plan_choice(const j3d_fps_plan *plan, int64_t points, j3d_choice *choice) {
  return j3d_operation_plan_choice(untyped(plan), points, choice);
}

static int64_t clouds_of(const j3d_fps_args *args) {
  return args->sample_offsets ? args->clouds : args->indices.rows;
}

j3d_status j3d_fps_workspace_bytes(const j3d_fps_plan *plan, const j3d_fps_args *args, size_t *bytes) {
  j3d_fps_args known;
  j3d_fps_call call = J3D_FPS_CALL_INIT;
  REQUIRE_POINTER(plan);
  TRY(READ_SIZED(j3d_fps_args, &known, args));
  call.clouds = clouds_of(&known) ? clouds_of(&known) : 1;
  call.samples = 1;
  call.rows = known.points.rows;
  return op_workspace_bytes(untyped(plan), &call.head, bytes);
}

j3d_status j3d_fps(const j3d_fps_plan *plan, const j3d_fps_args *args, j3d_stream stream) {
  TRACE_CALL();
  static const Spelling SPELLINGS[] = {{"workspace", .query = "j3d_fps_workspace_bytes"}, {0}};
  j3d_fps_args known;
  REQUIRE_POINTER(plan);
  TRY(READ_SIZED(j3d_fps_args, &known, args));
  REQUIRE(known.indices.dtype == J3D_I32 || known.indices.dtype == J3D_I64,
          "`indices` has dtype %s, but must be i32 or i64", j3d_dtype_name(known.indices.dtype));
  const int64_t clouds = clouds_of(&known);
  REQUIRE(!known.clouds || known.clouds == clouds,
          "`clouds` is %" PRId64 ", but `indices` has %" PRId64 " rows", known.clouds, clouds);
  const j3d_fps_call call = {CALL_HEAD(fps, known),
                             .clouds = clouds,
                             .samples = known.sample_offsets ? known.indices.rows : known.indices.cols,
                             .points = known.points,
                             .lengths = column_at(known.lengths, J3D_I32, clouds),
                             .offsets = column_at(known.offsets, J3D_I32, min_i64(clouds, INT32_MAX) + 1),
                             .sample_counts = column_at(known.sample_counts, J3D_I32, clouds),
                             .sample_offsets =
                                 column_at(known.sample_offsets, J3D_I32, min_i64(clouds, INT32_MAX) + 1),
                             .starts = column_at(known.starts, J3D_I32, clouds),
                             .start = known.start,
                             .padding = known.padding,
                             .global_indices = !!known.global_indices,
                             .index_dtype = known.indices.dtype,
                             .largest_cloud = known.largest_cloud,
                             .indices = known.indices,
                             .gathered = known.gathered};
  return op_run(untyped(plan), &call.head, stream, SPELT(SPELLINGS));
}
