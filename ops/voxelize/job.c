#include "ops/voxelize/job.h"

#include <inttypes.h>
#include <math.h>

static j3d_status make_axis(const j3d_voxelize_call *call, int column, VoxelAxis *axis) {
  const float size = (float)call->voxel_size.at[column], low = (float)call->range_min.at[column],
              high = (float)call->range_max.at[column];
  REQUIRE(isfinite(size) && size > 0, "voxel_size[%d] is %g, but must be positive and finite", column, size);
  REQUIRE(isfinite(low) && isfinite(high) && low < high,
          "the range of axis %d is %g to %g, but must be finite and rising", column, low, high);
  const float cells = roundf((high - low) / size);
  REQUIRE(cells >= 1 && cells < 0x1p31f,
          "axis %d has %g cells of %g from %g to %g, but must have 1 to 2^31 - 1", column, cells, size, low,
          high);
  *axis = (VoxelAxis){.origin = low,
                      .voxel_size = size,
                      .cells = (int)cells,
                      .position = call->xyz_order ? column : (int)call->voxel_size.count - 1 - column};
  return J3D_OK;
}

j3d_status voxel_axes_make(const j3d_voxelize_call *call, VoxelAxis axes[J3D_MAX_AXES]) {
  int64_t cells = 1;
  for (int column = 0; column < call->voxel_size.count; column++) {
    TRY(make_axis(call, column, &axes[column]));
    REQUIRE(!__builtin_mul_overflow(cells, axes[column].cells, &cells),
            "axis %d has %d cells, which gives the grid 2^63 or more", column, axes[column].cells);
  }
  return J3D_OK;
}

static VoxelOutput output_of(const j3d_tensor *tensor) {
  return (VoxelOutput){tensor->data, tensor_stride(tensor)};
}

j3d_status voxel_job_make(const j3d_voxelize_call *call, VoxelJob *job) {
  REQUIRE(call->channels >= call->voxel_size.count,
          "`points` has %" PRId64 " columns, but must have at least %" PRId64, call->channels,
          call->voxel_size.count);
  *job = (VoxelJob){.points = call->points.data,
                    .device_rows = call->points.device_rows,
                    .point_stride = tensor_stride(&call->points),
                    .capacity = (int)call->rows,
                    .channels = (int)call->channels,
                    .max_points = (int)call->max_points,
                    .max_voxels = (int)call->max_voxels,
                    .empty_mean = (int)call->empty_mean,
                    .sample_columns = (int)call->with_sample,
                    .sample = (int)call->sample,
                    .coords = output_of(&call->coords),
                    .means = output_of(&call->means),
                    .voxels = output_of(&call->voxels),
                    .point_counts = output_of(&call->point_counts),
                    .voxel_ids = output_of(&call->voxel_ids),
                    .voxel_count = call->voxel_count.data,
                    .uncapped_count = call->uncapped_count.data};
  return voxel_axes_make(call, job->axes);
}

j3d_status voxel_cells_job_make(const j3d_voxel_cells_call *call, VoxelJob *job) {
  const j3d_voxelize_call alike = {.voxel_size = call->voxel_size,
                                   .range_min = call->range_min,
                                   .range_max = call->range_max,
                                   .xyz_order = call->xyz_order,
                                   .rows = call->rows,
                                   .channels = call->channels,
                                   .points = call->points,
                                   .coords = call->cells};
  return voxel_job_make(&alike, job);
}
