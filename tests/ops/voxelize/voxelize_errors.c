/* Wrong calls of the voxelizer, which plain C and the device refuse alike. */
#include <math.h>

#include "tests/ops/voxelize/voxelize_jobs.h"

static void expect_bad_desc(const j3d_voxelize_desc *desc, const char *fragment) {
  const j3d_voxelize_args args = {.size = sizeof args};
  j3d_voxelize_plan *plan;
  FAILS(j3d_voxelize_shape(desc, (int32_t[J3D_MAX_DIMS]){0}), J3D_ERROR_ARGUMENT, fragment);
  FAILS(j3d_voxelize_cpu(desc, &args), J3D_ERROR_ARGUMENT, fragment);
  FAILS(j3d_voxelize_plan_create(context, desc, &plan), J3D_ERROR_ARGUMENT, fragment);
  cr_assert_null(plan);
}

#define BAD_DESC(change, fragment)                                                                           \
  do {                                                                                                       \
    j3d_voxelize_desc desc = cubic_grid(3, 1, 0, 0x1p20f, 5);                                                \
    (change);                                                                                                \
    expect_bad_desc(&desc, fragment);                                                                        \
  } while (0)

Test(voxelize, bad_descriptions) {
  open_machine("sm_90a");
  expect_bad_desc(NULL, "the j3d_voxelize_desc is NULL");
  BAD_DESC(desc.size = 0, "j3d_voxelize_desc.size is 0");
  BAD_DESC(desc.dims = 0, "dims is 0");
  BAD_DESC(desc.dims = 5, "dims is 5");
  BAD_DESC(desc.max_points = 0, "max_points is 0");
  BAD_DESC(desc.max_points = 65537, "max_points is 65537");
  BAD_DESC(desc.dtype = J3D_I32, "dtype is i32");
  BAD_DESC(desc.voxel_size[1] = 0, "voxel_size[1] is 0");
  BAD_DESC(desc.voxel_size[2] = NAN, "voxel_size[2] is nan");
  BAD_DESC(desc.range_max[0] = -1, "axis 0 is 0 to -1");
  BAD_DESC(desc.range_max[0] = INFINITY, "axis 0 is 0 to inf");
  BAD_DESC(desc.range_max[2] = 0.25f, "axis 2 has 0 cells of 1 from 0 to 0.25");
  BAD_DESC(desc.range_max[1] = 0x1p31f, "axis 1 has 2.14748e+09 cells");
  BAD_DESC(desc.range_max[2] = 0x1p23f, "axis 2 has 8388608 cells, which gives the grid 2^63");
}

#define BAD_ARGS(change, fragment)                                                                           \
  do {                                                                                                       \
    j3d_voxelize_args args = good;                                                                           \
    (change);                                                                                                \
    FAILS(j3d_voxelize_cpu(&desc, &args), J3D_ERROR_ARGUMENT, fragment);                                     \
    FAILS(j3d_voxelize(plan, &args, NULL), J3D_ERROR_ARGUMENT, fragment);                                    \
  } while (0)

Test(voxelize, bad_arguments) {
  open_machine("sm_90a");
  const j3d_voxelize_desc desc = cubic_grid(3, 1, 0, 4, 5);
  j3d_voxelize_args good = voxelize_args(&desc, random_points(1, 20, 4, 4, false), 20, 4, 10, 0);
  j3d_voxelize_plan *plan;
  OK(j3d_voxelize_plan_create(context, &desc, &plan));
  OK(j3d_voxelize_workspace_bytes(plan, 20, &good.workspace_bytes));
  good.workspace = on_device(NULL, good.workspace_bytes);
  BAD_ARGS(args.size = 3, "j3d_voxelize_args.size is 3");
  BAD_ARGS(args.points.dtype = J3D_F16, "`points` has dtype f16");
  BAD_ARGS(args.points.data = NULL, "`points` has 20 rows, but its data is NULL");
  BAD_ARGS((args.points.cols = 2, args.means = args.voxels = (j3d_tensor){0}), "`points` has 2 columns");
  BAD_ARGS(args.points.cols = 65537, "`points` has shape [20, 65537]");
  BAD_ARGS(args.points.rows = (1 << 28) + 1, "`points` has shape [268435457, 4]");
  BAD_ARGS(args.max_voxels = -1, "`max_voxels` is -1");
  BAD_ARGS(args.max_voxels = (1 << 28) + 1, "`max_voxels` is 268435457");
  BAD_ARGS(args.max_voxels = 11, "`coords` has shape [10, 4], but must be [11, 4]");
  BAD_ARGS(args.sample = -1, "`sample` is -1");
  BAD_ARGS(args.coords.cols = 2, "`coords` has shape [10, 2], but must be [10, 3]");
  BAD_ARGS(args.coords.cols = 5, "`coords` has shape [10, 5], but must be [10, 4]");
  BAD_ARGS(args.means.dtype = J3D_F16, "`means` has dtype f16, but must be f32");
  BAD_ARGS(args.means.row_stride = 3, "`means` has a row stride of 3");
  BAD_ARGS(args.voxels.cols = 16, "`voxels` has shape [10, 16], but must be [10, 20]");
  BAD_ARGS(args.point_counts.data = NULL, "`point_counts` has 10 rows, but its data is NULL");
  BAD_ARGS(args.voxel_ids.rows = 10, "`voxel_ids` has shape [10, 1], but must be [20, 1]");
  BAD_ARGS(args.points.device_rows = args.voxel_count = on_device(NULL, 4),
           "`voxel_count` overlaps `points.device_rows`");
  BAD_ARGS(args.uncapped_count = args.voxel_count = on_device(NULL, 4),
           "`voxel_count` overlaps `uncapped_count`");
  BAD_ARGS(args.voxel_count = (int32_t *)((char *)on_device(NULL, 8) + 2), "not aligned for i32");
  BAD_ARGS(args.means.data = args.points.data, "`means` overlaps `points`");
  BAD_ARGS(args.point_counts.data = args.coords.data, "`coords` overlaps `point_counts`");

  j3d_voxelize_args counted = good, device = voxelize_upload(plan, good);
  counted.points.device_rows = &(int32_t){21};
  FAILS(j3d_voxelize_cpu(&desc, &counted), J3D_ERROR_ARGUMENT, "the count of `points` is 21");
  device.workspace_bytes--;
  FAILS(j3d_voxelize(plan, &device, NULL), J3D_ERROR_ARGUMENT, "that j3d_voxelize_workspace_bytes gives");
  FAILS(j3d_voxelize_workspace_bytes(plan, -1, &(size_t){0}), J3D_ERROR_ARGUMENT,
        "`points` has shape [-1, 0]");
  FAILS(j3d_voxelize(NULL, &device, NULL), J3D_ERROR_ARGUMENT, "`plan` is NULL");
  FAILS(j3d_voxelize_shape(&desc, NULL), J3D_ERROR_ARGUMENT, "`shape` is NULL");
  j3d_voxelize_plan_destroy(plan);
  FAILS(j3d_voxelize_plan_create(NULL, &desc, &plan), J3D_ERROR_ARGUMENT, "context");
}
