/* A dense table of voxels, and the search of a window of it. */
#include "templates/points/voxel_query.h"

#include <jit3d/ops/voxel_query.h>

#include "ops/common/buffers.h"
#include "ops/points/clouds.h"

static VoxelQueryArgs args_for(const j3d_run *run, const j3d_tensor *table, int64_t batch,
                               const j3d_integers *shape, const j3d_tensor *coords) {
  return (VoxelQueryArgs){.table = table->data,
                          .coords = coords->data,
                          .fault = run->context->fault,
                          .coords_stride = (int)tensor_stride(coords),
                          .extents = {(int)batch, shape->at[0], shape->at[1], shape->at[2]}};
}

static j3d_status fill_table(const j3d_run *run) {
  const j3d_voxel_table_call *call = run->call;
  const Module *module = run_modules(run)[0];
  VoxelQueryArgs args = args_for(run, &call->table, call->batch, &call->shape, &call->coords);
  args.rows = (int)call->rows;
  TRY(j3d_fill(run->context, call->table.data, 0xff, call->table.rows * call->table.cols * sizeof(int),
               run->stream));
  return LAUNCH(run->context, module, VOXEL_TABLE, blocks_for(module, VOXEL_TABLE, call->rows), args,
                run->stream);
}

static j3d_status query(const j3d_run *run) {
  const j3d_voxel_query_call *call = run->call;
  const Module *module = run_modules(run)[0];
  VoxelQueryArgs args = args_for(run, &call->table, call->batch, &call->shape, &call->query_coords);
  args.points = call->points.data;
  args.queries = call->queries.data;
  args.indices = call->indices.data;
  args.point_stride = (int)tensor_stride(&call->points);
  args.query_stride = (int)tensor_stride(&call->queries);
  args.index_stride = (int)tensor_stride(&call->indices);
  for (int axis = 0; axis < 3; axis++)
    args.reach[axis] = call->reach.at[axis];
  args.rows = (int)call->rows;
  args.query_rows = (int)call->query_rows;
  args.samples = (int)call->samples;
  args.squared_radius = (float)call->radius * (float)call->radius;
  return LAUNCH_CHAINED(run->context, module, VOXEL_QUERY,
                        blocks_of_waves(run, module, VOXEL_QUERY, call->query_rows), args, run->stream);
}

j3d_hook voxel_table_reference, voxel_query_reference;

const Implementation voxel_query_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(voxel_table), fill_table, .reference = voxel_table_reference},
                               {HOOKS_OF(voxel_query), query, .reference = voxel_query_reference},
                               {0}},
    .is_exact = true,
};
