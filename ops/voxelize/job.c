#include "ops/voxelize/job.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/common/fields.h"
#include "ops/spconv/grid.h"

enum { MAX_POINTS_PER_VOXEL = 65536 };

static j3d_status make_axis(const j3d_voxelize_desc *desc, int column, VoxelAxis *axis) {
  const float size = desc->voxel_size[column], low = desc->range_min[column], high = desc->range_max[column];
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
                      .position = desc->xyz_order ? column : desc->dims - 1 - column};
  return J3D_OK;
}

j3d_status voxelizer_make(const j3d_voxelize_desc *desc, Voxelizer *voxelizer) {
  *voxelizer = (Voxelizer){0};
  j3d_voxelize_desc *known = &voxelizer->desc;
  TRY(READ_SIZED(j3d_voxelize_desc, known, desc));
  known->dtype = known->dtype ? known->dtype : J3D_F32;
  REQUIRE(known->dims >= 1 && known->dims <= J3D_MAX_DIMS, "dims is %d, but must be from 1 to 4",
          known->dims);
  REQUIRE(known->max_points >= 1 && known->max_points <= MAX_POINTS_PER_VOXEL,
          "max_points is %d, but must be from 1 to %d", known->max_points, MAX_POINTS_PER_VOXEL);
  REQUIRE(is_float_dtype(j3d_dtype_name(known->dtype)), "dtype is %s, but must be f16, bf16 or f32",
          j3d_dtype_name(known->dtype));
  int64_t cells = 1;
  for (int column = 0; column < known->dims; column++) {
    VoxelAxis *axis = &voxelizer->axes[column];
    TRY(make_axis(known, column, axis));
    REQUIRE(!__builtin_mul_overflow(cells, axis->cells, &cells),
            "axis %d has %d cells, which gives the grid 2^63 or more", column, axis->cells);
  }
  return J3D_OK;
}

j3d_status j3d_voxelize_shape(const j3d_voxelize_desc *desc, int32_t shape[J3D_MAX_DIMS]) {
  REQUIRE_POINTER(shape);
  Voxelizer voxelizer;
  TRY(voxelizer_make(desc, &voxelizer));
  for (int column = 0; column < voxelizer.desc.dims; column++)
    shape[voxelizer.axes[column].position] = voxelizer.axes[column].cells;
  return J3D_OK;
}

j3d_status check_point_capacity(int64_t points) {
  REQUIRE(points >= 0 && points <= MAX_VOXELIZED_POINTS, "the voxelizer takes 0 to 2^28 points, not %" PRId64,
          points);
  return J3D_OK;
}

static j3d_status check_inputs(const j3d_voxelize_args *args, int dims) {
  TRY(tensor_check("points", &args->points, J3D_F32, ANY_EXTENT, ANY_EXTENT));
  TRY(check_point_capacity(args->points.rows));
  REQUIRE(args->points.cols >= dims && args->points.cols <= MAX_CHANNELS,
          "`points` has %" PRId64 " columns, but must have from %d to %d", args->points.cols, dims,
          MAX_CHANNELS);
  REQUIRE(args->max_voxels >= 0 && args->max_voxels <= MAX_SITES,
          "max_voxels is %" PRId64 ", but must be from 0 to 2^28", args->max_voxels);
  REQUIRE(args->sample >= 0, "sample is %d, but must not be negative", args->sample);
  return J3D_OK;
}

static j3d_status take_outputs(const j3d_voxelize_desc *desc, const j3d_voxelize_args *args, VoxelJob *job) {
  const int64_t rows = args->max_voxels, channels = args->points.cols;
  const struct {
    const char *name;
    const j3d_tensor *tensor;
    j3d_dtype dtype;
    int64_t rows, cols;
    VoxelOutput *taken;
  } outputs[] = {
      {"coords", &args->coords, J3D_I32, rows, job->sample_columns + desc->dims, &job->coords},
      {"means", &args->means, desc->dtype, rows, channels, &job->means},
      {"voxels", &args->voxels, J3D_F32, rows, desc->max_points * channels, &job->voxels},
      {"point_counts", &args->point_counts, J3D_I32, rows, 1, &job->point_counts},
      {"voxel_ids", &args->voxel_ids, J3D_I32, args->points.rows, 1, &job->voxel_ids},
  };
  for (int i = 0; i < COUNT_OF(outputs); i++) {
    const char *name = outputs[i].name;
    const j3d_tensor *tensor = outputs[i].tensor;
    if (!tensor_is_given(tensor))
      continue;
    TRY(tensor_check(name, tensor, outputs[i].dtype, outputs[i].rows, outputs[i].cols));
    *outputs[i].taken = (VoxelOutput){tensor->data, tensor_stride(tensor)};
  }
  return J3D_OK;
}

j3d_status voxel_job_make(const Voxelizer *voxelizer, const j3d_voxelize_args *args, size_t workspace_bytes,
                          VoxelJob *job) {
  const j3d_voxelize_desc *desc = &voxelizer->desc;
  TRY(check_inputs(args, desc->dims));
  *job = (VoxelJob){.points = args->points.data,
                    .device_rows = args->points.device_rows,
                    .point_stride = tensor_stride(&args->points),
                    .capacity = (int)args->points.rows,
                    .channels = (int)args->points.cols,
                    .max_points = desc->max_points,
                    .max_voxels = (int)args->max_voxels,
                    .empty_mean = desc->empty_mean,
                    .sample_columns = args->coords.cols > desc->dims,
                    .sample = args->sample,
                    .voxel_count = args->voxel_count,
                    .uncapped_count = args->uncapped_count};
  memcpy(job->axes, voxelizer->axes, sizeof job->axes);
  if (args->voxel_count)
    TRY(check_count_pointer("voxel_count", args->voxel_count));
  if (args->uncapped_count)
    TRY(check_count_pointer("uncapped_count", args->uncapped_count));
  TRY(take_outputs(desc, args, job));
  return CHECK_APART(8, TENSOR_OF(args, voxel_ids), TENSOR_OF(args, point_counts), TENSOR_OF(args, voxels),
                     TENSOR_OF(args, means), TENSOR_OF(args, coords), COUNT_IN(args, voxel_count),
                     COUNT_IN(args, uncapped_count), WORKSPACE_OF(args, workspace_bytes),
                     TENSOR_OF(args, points), COUNT_IN(args, points.device_rows));
}
