/* jit3d/voxelize.h */
#include <jit3d/voxelize.h>

#include "ops/voxelize/job.h"
#include "runtime/trace.h"

static j3d_reals reals_of(int dims, const float *values) {
  j3d_reals reals = {.count = dims};
  for (int axis = 0; axis < dims; axis++)
    reals.at[axis] = values[axis];
  return reals;
}

static j3d_voxelize_call call_of(const j3d_voxelize_desc *desc, const j3d_voxelize_args *args) {
  return (j3d_voxelize_call){CALL_HEAD(voxelize, *args),
                             .voxel_size = reals_of(desc->dims, desc->voxel_size),
                             .range_min = reals_of(desc->dims, desc->range_min),
                             .range_max = reals_of(desc->dims, desc->range_max),
                             .max_points = desc->max_points,
                             .max_voxels = args->max_voxels,
                             .xyz_order = !!desc->xyz_order,
                             .empty_mean = !!desc->empty_mean,
                             .with_sample = args->coords.cols > desc->dims,
                             .sample = args->sample,
                             .points = args->points,
                             .coords = args->coords,
                             .means = args->means,
                             .voxels = args->voxels,
                             .point_counts = args->point_counts,
                             .voxel_ids = args->voxel_ids,
                             .voxel_count = column_at(args->voxel_count, J3D_I32, 1),
                             .uncapped_count = column_at(args->uncapped_count, J3D_I32, 1)};
}

static j3d_status check_description(const j3d_voxelize_desc *desc, Problem *problem,
                                    VoxelAxis axes[J3D_MAX_AXES]) {
  TRY(problem_of("voxelize", problem, "dtype=%s dims=%d", j3d_dtype_name(desc->dtype ? desc->dtype : J3D_F32),
                 desc->dims));
  REQUIRE(desc->max_points >= 1 && desc->max_points <= 65536, "max_points is %d, but must be from 1 to 65536",
          desc->max_points);
  const j3d_voxelize_call call = call_of(desc, &(j3d_voxelize_args){0});
  return voxel_axes_make(&call, axes);
}

j3d_status j3d_voxelize_shape(const j3d_voxelize_desc *desc, int32_t shape[J3D_MAX_DIMS]) {
  j3d_voxelize_desc known;
  Problem problem;
  VoxelAxis axes[J3D_MAX_AXES];
  REQUIRE_POINTER(shape);
  TRY(READ_SIZED(j3d_voxelize_desc, &known, desc));
  TRY(check_description(&known, &problem, axes));
  for (int column = 0; column < known.dims; column++)
    shape[axes[column].position] = axes[column].cells;
  return J3D_OK;
}

j3d_status j3d_voxelize_cpu(const j3d_voxelize_desc *desc, const j3d_voxelize_args *args) {
  j3d_voxelize_desc known_desc;
  j3d_voxelize_args known;
  Problem problem;
  TRY(READ_SIZED(j3d_voxelize_desc, &known_desc, desc));
  TRY(check_description(&known_desc, &problem, (VoxelAxis[J3D_MAX_AXES]){0}));
  TRY(READ_SIZED(j3d_voxelize_args, &known, args));
  j3d_voxelize_call call = call_of(&known_desc, &known);
  call.head.workspace = (j3d_buffer){0};
  return op_run_on_host(&problem, &call.head);
}

j3d_status j3d_voxelize_plan_create(j3d_context *context, const j3d_voxelize_desc *desc,
                                    j3d_voxelize_plan **plan) {
  j3d_voxelize_desc known;
  Problem problem;
  TRY(READ_DESCRIPTION(j3d_voxelize_desc, &known, desc, plan));
  TRY(check_description(&known, &problem, (VoxelAxis[J3D_MAX_AXES]){0}));
  return TYPED_PLAN_CREATE(context, &problem, &ANY_SIZE, &known, plan);
}

void j3d_voxelize_plan_destroy(j3d_voxelize_plan *plan) { j3d_operation_plan_destroy(untyped(plan)); }

j3d_status j3d_voxelize_workspace_bytes(const j3d_voxelize_plan *plan, int64_t points, size_t *bytes) {
  REQUIRE_POINTER(plan);
  j3d_voxelize_call call = call_of(untyped(plan)->description, &(j3d_voxelize_args){.points.rows = points});
  return op_workspace_bytes(untyped(plan), &call.head, bytes);
}

j3d_status j3d_voxelize(const j3d_voxelize_plan *plan, const j3d_voxelize_args *args, j3d_stream stream) {
  TRACE_CALL();
  j3d_voxelize_args known;
  REQUIRE_POINTER(plan);
  TRY(READ_SIZED(j3d_voxelize_args, &known, args));
  const j3d_voxelize_call call = call_of(untyped(plan)->description, &known);
  static const Spelling SPELLINGS[] = {{"workspace", .query = "j3d_voxelize_workspace_bytes"}, {0}};
  return op_run(untyped(plan), &call.head, stream, SPELT(SPELLINGS));
}
