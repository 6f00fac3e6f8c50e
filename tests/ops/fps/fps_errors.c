/* What farthest point sampling refuses on the host, and what its kernels clamp and report. */
#include "tests/ops/fps/fps_job.h"

static j3d_status plan_only(j3d_fps_desc desc) {
  j3d_fps_plan *plan;
  const j3d_status status = j3d_fps_plan_create(context, &desc, &plan);
  cr_assert_eq(plan != NULL, status == J3D_OK);
  j3d_fps_plan_destroy(plan);
  return status;
}

Test(fps_errors, wrong_descriptions) {
  open_machine("sm_80");
  const j3d_fps_desc good = {.size = sizeof good, .dtype = J3D_F32, .variant = fps_kinds()[0]};
  OK(plan_only(good));
  REFUSED_WITH(good, bad.dtype = J3D_I32, plan_only(bad), "f16, bf16, f32 or f64");
  REFUSED_WITH(good, bad.dtype = 0, plan_only(bad), "f16, bf16, f32 or f64");
  REFUSED_WITH(good, bad.dims = -1, plan_only(bad), "dims");
  REFUSED_WITH(good, bad.dims = 65537, plan_only(bad), "65537");
  REFUSED_WITH(good, bad.samples = -1, plan_only(bad), "`samples` is -1");
  REFUSED_WITH(good, bad.variant = "quick", plan_only(bad), "quick");

  j3d_fps_desc clustered = good;
  clustered.variant = "cluster THREADS=64 POINTS=2 BLOCKS=2";
  FAILS(plan_only(clustered), J3D_ERROR_UNSUPPORTED, "cluster");
}

#define SAMPLE j3d_fps(job.plan, &bad, NULL)

static FpsJob two_clouds_of_ten(void) {
  open_machine("sm_90a");
  return fps_set_up(&(FpsCase){
      .variant = "block THREADS=64 POINTS=2", .rows = 20, .clouds = 2, .samples = 4, .gathers = true});
}

Test(fps_errors, wrong_tensors) {
  const FpsJob job = two_clouds_of_ten();
  REFUSED_WITH(job.args, bad.points.cols = 2, SAMPLE, "must be [20, 3]");
  REFUSED_WITH(job.args, bad.points.dtype = J3D_F16, SAMPLE, "`points` has dtype f16");
  REFUSED_WITH(job.args, bad.points.data = NULL, SAMPLE, "`points`");
  REFUSED_WITH(job.args, bad.points.row_stride = 2, SAMPLE, "`points`");
  REFUSED_WITH(job.args, bad.points.rows = 1 << 30, SAMPLE, "`points` has shape [1073741824, 3]");
  REFUSED_WITH(job.args, bad.indices.dtype = J3D_F32, SAMPLE, "must be i32 or i64");
  REFUSED_WITH(job.args, bad.gathered.rows = 4, SAMPLE, "must be [8, 3]");
  REFUSED_WITH(job.args, bad.gathered.dtype = J3D_F64, SAMPLE, "`gathered` has dtype f64");
  REFUSED_WITH(job.args, bad.gathered.data = bad.points.data, SAMPLE, "overlap");
  REFUSED_WITH(job.args, bad.workspace = bad.points.data, SAMPLE, "overlap");
  REFUSED_WITH(job.args, bad.lengths = bad.indices.data, SAMPLE, "overlap");
  REFUSED_WITH(job.args, bad.workspace_bytes--, SAMPLE, "that j3d_fps_workspace_bytes gives");
  REFUSED_WITH(job.args, bad.workspace = (char *)bad.workspace + 8, SAMPLE, "aligned");
}

Test(fps_errors, wrong_counts) {
  FpsJob job = two_clouds_of_ten();
  job.args.gathered = (j3d_tensor){0};
  REFUSED_WITH(job.args, bad.indices = tensor_on_device(NULL, J3D_I32, 2, 11), SAMPLE,
               "11 samples were asked of 10 points");
  REFUSED_WITH(job.args, bad.points.rows = 0, SAMPLE, "4 samples were asked of 0 points");
  REFUSED_WITH(job.args, bad.points.rows = 19, SAMPLE, "19 points do not make 2 equal clouds");
  REFUSED_WITH(job.args, bad.indices.rows = 0, SAMPLE, "20 points do not make 0 equal clouds");
  REFUSED_WITH(job.args, bad.clouds = 5, SAMPLE, "`clouds` is 5, but `indices` has 2 rows");
  REFUSED_WITH(job.args, bad.start = 10, SAMPLE, "`start` is 10, but a cloud has only 10 points");
  REFUSED_WITH(job.args, bad.start = -1, SAMPLE, "`start` is -1");
  REFUSED_WITH(job.args, bad.largest_cloud = -1, SAMPLE, "`largest_cloud` is -1");
  REFUSED_WITH(job.args, bad.padding = 3, SAMPLE, "`padding` is 3");
}

Test(fps_errors, a_workspace_measured_without_clouds_serves_one) {
  FpsJob job = two_clouds_of_ten();
  size_t bytes;
  job.args.indices.rows = 0;
  OK(j3d_fps_workspace_bytes(job.plan, &job.args, &bytes));
  cr_assert_eq(bytes, job.args.workspace_bytes);
}

Test(fps_errors, wrong_arrays) {
  const FpsJob job = two_clouds_of_ten();
  const int32_t *array = on_device((int32_t[4]){0}, 4 * sizeof *array);
  REFUSED_WITH(job.args, bad.lengths = bad.offsets = array, SAMPLE, "`lengths` or `offsets`, not both");
  REFUSED_WITH(job.args, (bad.starts = array, bad.start = 1), SAMPLE, "`start` or `starts`, not both");
  REFUSED_WITH(job.args, bad.points.device_rows = array, SAMPLE, "needs 1 cloud, not 2");
  REFUSED_WITH(job.args, bad.starts = (const void *)((const char *)array + 2), SAMPLE, "not aligned for i32");

  j3d_fps_args packed = job.args;
  packed.sample_offsets = array;
  packed.clouds = 2;
  REFUSED(j3d_fps(job.plan, &packed, NULL), "must be [2, 1]");
  packed.indices = tensor_on_device(NULL, J3D_I32, 8, 1);
  REFUSED_WITH(packed, bad.clouds = 0, SAMPLE, "`sample_offsets` needs `clouds`");
  REFUSED_WITH(packed, bad.sample_counts = array, SAMPLE, "`sample_counts` or `sample_offsets`, not both");
  REFUSED_WITH(packed, bad.clouds = 3, SAMPLE, "20 points do not make 3 equal clouds");
  REFUSED_WITH(packed, bad.clouds = -1, SAMPLE, "`clouds` is -1");
}

static const FpsCase BATCH = {
    .rows = 900, .clouds = 3, .samples = 8, .global_indices = true, .gathers = true};

static FpsJob run_into_fault(FpsCase fps, const char *variant, const char *message) {
  fps.variant = variant;
  const FpsJob job = fps_set_up(&fps);
  OK(j3d_fps(job.plan, &job.args, NULL));
  FAILS(j3d_check(context, NULL), J3D_ERROR_DATA, message);
  return job;
}

/* Expects `given` to be reported, and to have the results of `taken`. */
static void expect_taken_as(FpsCase given, FpsCase taken, const char *message) {
  for (const char *const *kind = fps_kinds(); *kind; kind++) {
    FpsJob job = run_into_fault(given, *kind, message);
    job.fps.device_rows = taken.device_rows;
    job.fps.lengths = taken.lengths;
    job.fps.offsets = taken.offsets;
    job.fps.sample_counts = taken.sample_counts;
    job.fps.sample_offsets = taken.sample_offsets;
    job.fps.starts = taken.starts;
    fps_expect_right(&job);
  }
}

ON_GPU_AND_HOST(fps_errors, too_few_points_that_only_the_device_knows_of) {
  FpsCase by_lengths = BATCH, by_offsets = BATCH;
  by_lengths.lengths = (int32_t[]){300, 5, 8};
  by_offsets.offsets = (int32_t[]){0, 450, 900, 900};
  const FpsCase counted = {.rows = 300, .samples = 8, .device_rows = &(int32_t){7}},
                packed = {.rows = 20, .clouds = 2, .samples = 14, .sample_offsets = (int32_t[]){0, 3, 14}};
  expect_taken_as(by_lengths, by_lengths, "8 samples were asked of 5 points");
  expect_taken_as(by_offsets, by_offsets, "8 samples were asked of 0 points");
  expect_taken_as(counted, counted, "8 samples were asked of 7 points");
  expect_taken_as(packed, packed, "11 samples were asked of 10 points");
}

/* Puts each of several values in entry `at` of `array`, a member of `fps`, that are beyond `limit` in the
 * direction of `sign`. */
static void expect_clamped(FpsCase *fps, const int32_t **array, const char *name, int at, int32_t limit,
                           int sign) {
  const int32_t *good = *array, beyond[] = {limit + sign, sign > 0 ? INT32_MAX : INT32_MIN};
  int32_t given[4], taken[4];
  memcpy(given, good, sizeof given);
  memcpy(taken, good, sizeof taken);
  taken[at] = limit;
  *array = taken;
  const FpsCase clamped = *fps;
  *array = given;
  for (int i = 0; i < COUNT_OF(beyond); i++) {
    given[at] = beyond[i];
    expect_taken_as(*fps, clamped,
                    text_of("entry %d of `%s` is %d, but must be at %s %d", at, name, beyond[i],
                            sign > 0 ? "most" : "least", limit));
  }
  *array = good;
}

ON_GPU_AND_HOST(fps_errors, entries_out_of_range_are_clamped) {
  enum { BELOW = -1, ABOVE = 1 };
  FpsCase fps = BATCH;
  fps.padding = J3D_FPS_PAD_MINUS_ONE;
  fps.lengths = (int32_t[4]){20, 30, 290};
  expect_clamped(&fps, &fps.lengths, "lengths", 1, 0, BELOW);
  expect_clamped(&fps, &fps.lengths, "lengths", 2, 300, ABOVE);

  fps.starts = (int32_t[4]){1, 2, 3};
  expect_clamped(&fps, &fps.starts, "starts", 0, 0, BELOW);
  expect_clamped(&fps, &fps.starts, "starts", 1, 29, ABOVE);

  fps.sample_counts = (int32_t[4]){1, 2, 3};
  expect_clamped(&fps, &fps.sample_counts, "sample_counts", 0, 0, BELOW);
  expect_clamped(&fps, &fps.sample_counts, "sample_counts", 2, 8, ABOVE);

  fps.lengths = fps.sample_counts = NULL;
  fps.offsets = (int32_t[4]){5, 100, 500, 800};
  expect_clamped(&fps, &fps.offsets, "offsets", 0, 0, BELOW);
  expect_clamped(&fps, &fps.offsets, "offsets", 3, 900, ABOVE);

  fps.sample_offsets = (int32_t[4]){1, 3, 5, 7};
  expect_clamped(&fps, &fps.sample_offsets, "sample_offsets", 0, 0, BELOW);
  expect_clamped(&fps, &fps.sample_offsets, "sample_offsets", 3, 8, ABOVE);
}

ON_GPU_AND_HOST(fps_errors, a_count_on_the_device_is_clamped) {
  FpsCase fps = {.rows = 300, .samples = 8, .padding = J3D_FPS_PAD_MINUS_ONE, .device_rows = &(int32_t){301}};
  expect_taken_as(fps, (FpsCase){0}, "is 301, but the tensor holds 0 to 300");
  fps.device_rows = &(int32_t){-4};
  expect_taken_as(fps, (FpsCase){.device_rows = &(int32_t){0}}, "is -4, but the tensor holds 0 to 300");
}

ON_GPU_AND_HOST(fps_errors, one_start_beyond_a_ragged_cloud_is_clamped) {
  FpsCase fps = BATCH, taken = BATCH;
  fps.lengths = taken.lengths = (int32_t[]){300, 20, 51};
  fps.start = 50;
  taken.starts = (int32_t[]){50, 19, 50};
  expect_taken_as(fps, taken, "is 50, but must be at most 19");
}

/* Clouds or their results then overlap, and what they hold is unspecified. */
ON_GPU_AND_HOST(fps_errors, offsets_that_fall_are_reported_and_write_nothing_outside) {
  for (const char *const *kind = fps_kinds(); *kind; kind++) {
    FpsCase fps = BATCH;
    fps.padding = J3D_FPS_PAD_FIRST_POINT;
    fps.offsets = (int32_t[]){0, 900, 10, 900};
    FpsJob job = run_into_fault(fps, *kind, "entry 2 of `offsets` is 10, but must be at least 900");
    fps_expect_guards_intact(&job);

    fps.offsets = (int32_t[]){0, 3, 10, 900};
    fps.sample_offsets = (int32_t[]){0, 8, 1, 8};
    job = run_into_fault(fps, *kind, "entry 2 of `sample_offsets` is 1, but must be at least 8");
    fps_expect_guards_intact(&job);
  }
}
