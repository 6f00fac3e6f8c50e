/* The voxelizer on the device. */
#include <stdlib.h>

#include "ops/common/fields.h"
#include "ops/common/fixed.h"
#include "ops/voxelize/job.h"
#include "ops/voxelize/voxelize.h"
#include "runtime/trace.h"
#include "templates/voxelize/voxelize.h"

struct j3d_voxelize_plan {
  j3d_context *context;
  const Module *module;
  Voxelizer voxelizer;
};

static const ProblemField FIELDS[] = {{"dtype", "f16, bf16 or f32", is_float_dtype, "f32"}, DIMS_FIELD};

static j3d_status list_requests(const Params *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  requests[0] = (Request){.name = "voxelize/voxelize"};
  *count = 1;
  return params_add(&requests[0].params, "DIMS=%s Mean=%s", params_get(problem, "dims"),
                    params_get(problem, "dtype"));
}

const Operation VOXELIZE = {
    .name = "voxelize",
    .fields = FIELDS,
    .field_count = COUNT_OF(FIELDS),
    .typical_size = 120000,
    .largest_size = MAX_VOXELIZED_POINTS,
    .list_requests = list_requests,
};

j3d_status j3d_voxelize_plan_create(j3d_context *context, const j3d_voxelize_desc *desc,
                                    j3d_voxelize_plan **plan) {
  REQUIRE_POINTER(plan);
  *plan = NULL;
  Voxelizer voxelizer;
  const Module *modules[MAX_REQUESTS];
  TRY(voxelizer_make(desc, &voxelizer));
  TRY(fixed_load(context, &VOXELIZE, modules, "dtype=%s dims=%d", j3d_dtype_name(voxelizer.desc.dtype),
                 voxelizer.desc.dims));
  *plan = malloc(sizeof **plan);
  if (!*plan)
    return OUT_OF_MEMORY();
  **plan = (j3d_voxelize_plan){context, modules[0], voxelizer};
  return J3D_OK;
}

void j3d_voxelize_plan_destroy(j3d_voxelize_plan *plan) { free(plan); }

/* No points make a tile too, which writes the counts. */
static int64_t tile_count(int64_t points) { return max_i64(ceil_div(points, VOXELIZE_TILE), 1); }

static size_t lay_out(void *workspace, int64_t points, VoxelizeArgs *launch) {
  Arena arena = {workspace, 0};
  launch->state = arena_take(&arena, 1, sizeof *launch->state);
  launch->slots = arena_take(&arena, points * VOXELIZE_SLOTS_PER_POINT, sizeof *launch->slots);
  launch->point_slots = arena_take(&arena, points, sizeof *launch->point_slots);
  launch->tiles = arena_take(&arena, tile_count(points), sizeof *launch->tiles);
  launch->earlier = arena_take(&arena, points, sizeof *launch->earlier);
  launch->lists = arena_take(&arena, points, sizeof *launch->lists);
  launch->kept = arena_take(&arena, points, sizeof *launch->kept);
  return arena.used;
}

j3d_status j3d_voxelize_workspace_bytes(const j3d_voxelize_plan *plan, int64_t points, size_t *bytes) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(bytes);
  TRY(check_point_capacity(points));
  *bytes = lay_out(NULL, points, &(VoxelizeArgs){0});
  return J3D_OK;
}

static j3d_status launch_kernels(const j3d_voxelize_plan *plan, const VoxelizeArgs *launch,
                                 j3d_stream stream) {
  const Module *module = plan->module;
  const VoxelJob *job = &launch->job;
  const int64_t gathered = launch->kept ? min_i64(job->capacity, job->max_voxels) * job->channels : 0;
  const int64_t blocks[] = {
      [VOXELIZE_CLEAR] = blocks_for(module, VOXELIZE_CLEAR, max_i64(job->capacity, 1)),
      [VOXELIZE_INSERT] = blocks_for(module, VOXELIZE_INSERT, job->capacity),
      [VOXELIZE_NUMBER] = tile_count(job->capacity),
      [VOXELIZE_ASSIGN] = blocks_for(module, VOXELIZE_ASSIGN, job->capacity),
      [VOXELIZE_GATHER] = blocks_for(module, VOXELIZE_GATHER, gathered),
  };
  for (int kernel = 0; kernel < COUNT_OF(blocks); kernel++)
    TRY(LAUNCH_CHAINED(plan->context, module, kernel, blocks[kernel], *launch, stream));
  return J3D_OK;
}

j3d_status j3d_voxelize(const j3d_voxelize_plan *plan, const j3d_voxelize_args *args, j3d_stream stream) {
  TRACE_CALL();
  REQUIRE_POINTER(plan);
  j3d_voxelize_args known;
  VoxelizeArgs launch = {.fault = plan->context->fault};
  size_t needed;
  TRY(READ_SIZED(j3d_voxelize_args, &known, args));
  TRY(voxel_job_make(&plan->voxelizer, &known, known.workspace_bytes, &launch.job));
  TRY(j3d_voxelize_workspace_bytes(plan, known.points.rows, &needed));
  TRY(buffer_check("workspace", known.workspace, known.workspace_bytes, needed,
                   "j3d_voxelize_workspace_bytes"));
  lay_out(known.workspace, known.points.rows, &launch);
  if (!launch.job.means.data && !launch.job.voxels.data)
    launch.kept = NULL;
  return launch_kernels(plan, &launch, stream);
}
