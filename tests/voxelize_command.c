/* jit3d voxelize, as a user runs it: on the GPU if there is one. */
#include "tests/recorded.h"
#include "tests/voxelize_jobs.h"

#define GRID " --voxel .25,.25,.25 --range -1,-1,-1,1,1,2"

static Run succeeds(const char *command) {
  const Run run = shell("%s", command);
  cr_assert_eq(run.exit_code, 0, "%s: %s", command, run.err);
  return run;
}

static void expect_rows(const char *name, const j3d_tensor *expected, int64_t rows) {
  Array array;
  kept(array_read_npy(scratch(name), &array), &array);
  cr_assert(array.kind == (expected->dtype == J3D_I32 ? 'i' : 'f') && array.item_bytes == 4);
  cr_assert(array.rank == 2 && array.shape[0] == rows && array.shape[1] == expected->cols, "%s", name);
  cr_assert_arr_eq(array.data, expected->data, array.count * 4);
}

Test(voxelize, command) {
  enum { COUNT = 500 };
  float *points = random_points(1, COUNT, 4, 1.2f, true);
  j3d_voxelize_desc desc = cubic_grid(3, 0.25f, -1, 1, 32);
  desc.range_max[2] = 2;
  j3d_voxelize_args args = voxelize_args(&desc, points, COUNT, 4, COUNT, 0);
  OK(j3d_voxelize_cpu(&desc, &args));
  const int32_t voxels = *args.voxel_count;
  write_bytes(scratch("scan.bin"), points, COUNT * sizeof(float[4]));
  CONTAINS(succeeds("jit3d voxelize scan.bin" GRID " --means means.npy -o out.npy").out,
           text_of("%d voxels of 500 points in a grid of 12,8,8", voxels));
  expect_rows("out.npy", &args.coords, voxels);
  expect_rows("means.npy", &args.means, voxels);

  const Array weight = {
      .kind = 'f', .item_bytes = 4, .rank = 5, .shape = {1, 3, 3, 3, 4}, .count = 108, .data = points};
  cr_assert(array_write_npy(scratch("w.npy"), &weight));
  const Run conv = succeeds("JIT3D_TUNE=off jit3d conv out.npy --features means.npy --weight w.npy "
                            "--shape 12,8,8 -o convolved.npy --json");
  cr_assert_eq(json_field(conv.out, "sites"), voxels);

  desc.xyz_order = true;
  desc.max_points = 2;
  args = voxelize_args(&desc, points, COUNT, 4, 9, 0);
  OK(j3d_voxelize_cpu(&desc, &args));
  const Run capped = succeeds("jit3d voxelize scan.bin" GRID
                              " --max-voxels 9 --max-points 2 --xyz --means means.npy -o out.npy --json");
  cr_assert(json_field(capped.out, "voxels") == 9 && json_field(capped.out, "uncapped_voxels") == voxels);
  CONTAINS(capped.err, text_of("kept the first 9 of %d voxels", voxels));
  expect_rows("out.npy", &args.coords, 9);
  expect_rows("means.npy", &args.means, 9);

  succeeds(": >empty.bin; jit3d voxelize empty.bin" GRID " -o none.npy");
  expect_rows("none.npy", &args.coords, 0);
  succeeds("jit3d voxelize scan.bin --voxel 1,1,1 --range 5,5,5,9,9,9 -o far.npy");
  expect_rows("far.npy", &args.coords, 0);
}

Test(voxelize, command_reads_any_cloud) {
  write_scratch("a.csv", "z;label;x;y;heat\n0,5;a;2,5;1,5;1\n0,5;b;2,5;1,5;2\n");
  succeeds("jit3d voxelize a.csv --voxel 1,1,1 --range 0,0,0,4,4,4 --means means.npy -o out.npy");
  expect_rows("out.npy", &(j3d_tensor){.data = (int32_t[]){0, 0, 1, 2}, .dtype = J3D_I32, .cols = 4}, 1);
  expect_rows("means.npy",
              &(j3d_tensor){.data = (float[]){2.5f, 1.5f, 0.5f, 1.5f}, .dtype = J3D_F32, .cols = 4}, 1);
  write_scratch("utm.xyz", "500000.1 5400000.1 0\n");
  CONTAINS(succeeds("jit3d voxelize utm.xyz" GRID " -o out.npy").err, "loses precision in f32");
}

static void expect_refusal(const char *arguments, int exit_code, const char *fragment) {
  const Run run = shell("jit3d voxelize %s -o out.npy", arguments);
  cr_assert_eq(run.exit_code, exit_code, "%s: exit %d: %s", arguments, run.exit_code, run.err);
  CONTAINS(run.err, fragment);
  cr_assert_str_empty(shell("ls out.npy*").out, "%s left a file", arguments);
}

Test(voxelize, command_refusals) {
  const Array flat = {
      .kind = 'f', .item_bytes = 4, .rank = 2, .shape = {1, 2}, .count = 2, .data = (float[]){0, 0}};
  cr_assert(array_write_npy(scratch("flat.npy"), &flat));
  expect_refusal("a.bin --range 0,0,0,1,1,1", 2, "--voxel is missing");
  expect_refusal("a.bin --voxel 1,1,1", 2, "--range is missing");
  expect_refusal("a.bin --voxel 1,1 --range 0,0,0,1,1,1", 2, "--voxel is '1,1', but must be 3 finite");
  expect_refusal("a.bin --voxel 1,1,1 --range 0,0,0,1,1,inf", 2, "--range is '0,0,0,1,1,inf'");
  expect_refusal("a.bin --voxel 1,0,1 --range 0,0,0,1,1,1", 2, "voxel_size[1] is 0");
  expect_refusal("a.bin --voxel 1,1,1 --range 0,0,2,1,1,1", 2, "the range of axis 2 is 2 to 1");
  expect_refusal("a.bin" GRID " --max-points 0", 2, "--max-points is '0'");
  expect_refusal("a.bin" GRID " --means out.npy", 2, "--means and -o are both out.npy");
  expect_refusal("a.bin" GRID, 1, "cannot read a.bin");
  expect_refusal("flat.npy" GRID, 1, "has shape [1, 2], but must be [points, 3 or more]");
}
