/* Farthest point sampling against the reference, index for index. */
#include "reference/fps.h"

#include <math.h>

#include "tests/jobs.h"

/* 128 points stay in registers, so small clouds reach the streamed path too. */
static const char SMALL[] = "block THREADS=64 POINTS=2";

ON_GPU_AND_HOST(fps, worked_example) {
  const float points[][3] = {{0, 0, 0},   {1, 0, 0},   {10, 0, 0}, {0, 0, 0},
                             {0, -10, 0}, {NAN, 0, 0}, {5, 0, 0}};
  const FpsRun run = fps_set_up(*points, 1, 7, 7, NULL);
  expect_same_indices(fps_execute(&run), (int32_t[]){0, 2, 4, 6, 1, 3, 5}, 7, NULL);
  fps_verify(*points, 1, 7, 7, NULL);
}

ON_EVERY_MACHINE(fps, sizes_either_side_of_every_edge) {
  static const int SIZES[] = {0,   1,   2,    31,   32,   33,   63,   64,   65,   127,
                              128, 129, 1023, 1024, 1025, 4096, 4097, 8191, 8192, 8193};
  for (int i = 0; i < COUNT_OF(SIZES); i++) {
    const float *points = keep(cloud_uniform(i, 2L * SIZES[i]));
    fps_verify(points, 2, SIZES[i], SIZES[i] < 12 ? SIZES[i] : 12, NULL);
    fps_verify(points, 2, SIZES[i], SIZES[i] < 200 ? SIZES[i] : 12, SMALL);
  }
  fps_verify(NULL, 0, 0, 0, NULL);
  fps_verify(keep(cloud_uniform(0, 5)), 1, 5, 0, NULL);
}

ON_EVERY_MACHINE(fps, ties_repeats_and_points_that_are_not_finite) {
  enum { COUNT = 200 };
  static const float ODD[] = {NAN, -NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 1e-30f, 1e-21f};
  Random random = {1};
  float points[COUNT * 3];
  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < COUNT * 3; i++)
      points[i] = round && random_below(&random, 20) == 0 ? ODD[random_below(&random, COUNT_OF(ODD))]
                                                          : (float)random_below(&random, 4);
    if (round == 2)
      points[0] = NAN;
    fps_verify(points, 1, COUNT, COUNT, SMALL);
    fps_verify(points, 1, COUNT, 70, NULL);
  }
}

/* The last two points tie when each operation is rounded, and not when a multiply and an add are fused. */
ON_EVERY_MACHINE(fps, arithmetic_is_not_fused) {
  enum { CLOUDS = 64 };
  Random random = {2};
  float points[CLOUDS][3][3] = {0};
  for (int cloud = 0; cloud < CLOUDS; cloud++) {
    points[cloud][1][0] = points[cloud][2][1] = (float)random_between(&random, 1, 2);
    points[cloud][1][1] = points[cloud][2][0] = (float)random_between(&random, 1, 2);
  }
  const FpsRun run = fps_set_up(**points, CLOUDS, 3, 2, SMALL);
  const int32_t *indices = fps_execute(&run);
  for (int cloud = 0; cloud < CLOUDS; cloud++)
    cr_assert_eq(indices[2 * cloud + 1], 1);
}

ON_GPU_AND_HOST(fps, row_strides) {
  enum { COUNT = 150, SAMPLES = 9, STRIDE = 5 };
  const float *wide = keep(cloud_uniform(3, 2L * COUNT * 2));
  FpsRun run = fps_set_up(wide, 2, COUNT, SAMPLES + 1, SMALL);
  run.args.points.data = on_device(wide, sizeof(float) * 2 * COUNT * STRIDE);
  run.args.points.row_stride = STRIDE;
  run.args.indices.row_stride = run.args.indices.cols--;
  OK(j3d_fps(run.plan, &run.args, NULL));
  int32_t expected[2][SAMPLES + 1] = {{[SAMPLES] = -1}, {[SAMPLES] = -1}};
  for (int64_t cloud = 0; cloud < 2; cloud++)
    cr_assert(fps_reference(wide + cloud * COUNT * STRIDE, COUNT, STRIDE, SAMPLES, expected[cloud]));
  cr_assert_arr_eq(on_host(run.args.indices.data, sizeof expected), expected, sizeof expected);
}

ON_GPU_AND_HOST(fps, count_on_the_device) {
  const float *points = keep(cloud_uniform(4, 300));
  FpsRun run = fps_set_up(points, 1, 300, 8, SMALL);
  int32_t expected[8];
  run.args.points.device_rows = on_device(&(int32_t){140}, 4);
  cr_assert(fps_reference(points, 140, 3, 8, expected));
  expect_same_indices(fps_execute(&run), expected, 8, NULL);
  OK(j3d_check(context, NULL));

  run.args.points.device_rows = on_device(&(int32_t){5}, 4);
  memset(expected, 0xff, sizeof expected);
  cr_assert(fps_reference(points, 5, 3, 5, expected));
  expect_same_indices(fps_execute(&run), expected, 8, NULL);
  FAILS(j3d_check(context, NULL), J3D_ERROR_DATA, "8 samples were asked of 5 points");
}
