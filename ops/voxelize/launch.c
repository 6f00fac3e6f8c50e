/* The voxelizer on the device. */
#include "ops/voxelize/job.h"
#include "templates/voxelize/voxelize.h"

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

static j3d_status measure(const j3d_run *run) {
  j3d_voxelize_call *call = run->call;
  call->head.workspace.bytes = lay_out(NULL, call->rows, &(VoxelizeArgs){0});
  return J3D_OK;
}

static j3d_status launch_kernels(const j3d_run *run, const VoxelizeArgs *launch) {
  const Module *module = run_modules(run)[0];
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
    TRY(LAUNCH_CHAINED(run->context, module, kernel, blocks[kernel], *launch, run->stream));
  return J3D_OK;
}

static j3d_status voxelize(const j3d_run *run) {
  const j3d_voxelize_call *call = run->call;
  VoxelizeArgs launch = {.fault = run->context->fault};
  TRY(voxel_job_make(call, &launch.job));
  lay_out(call->head.workspace.data, call->rows, &launch);
  if (!launch.job.means.data && !launch.job.voxels.data)
    launch.kept = NULL;
  return launch_kernels(run, &launch);
}

static j3d_status voxel_cells(const j3d_run *run) {
  VoxelizeArgs args = {0};
  TRY(voxel_cells_job_make(run->call, &args.job));
  const Module *module = run_modules(run)[0];
  return LAUNCH_CHAINED(run->context, module, VOXELIZE_CELLS,
                        blocks_for(module, VOXELIZE_CELLS, args.job.capacity), args, run->stream);
}

const Implementation voxelize_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(voxelize), voxelize, measure, .reference = voxelize_in_plain_c},
                               {HOOKS_OF(voxel_cells), voxel_cells, .reference = voxel_cells_in_plain_c},
                               {0}},
};
