/* What the rasterizer refuses, and what it says. */
#include <math.h>

#include "tests/ops/splat/splat_job.h"

static void start(void) { open_machine("sm_90a"); }

TestSuite(splat_errors, .init = start);

static const j3d_splat_desc FEATURES_PLAN = {.size = sizeof FEATURES_PLAN, .features = 1, .backward = 1};

static SplatJob small_job(j3d_splat_desc desc, SplatShape shape) {
  shape.count = 10, shape.width = 20, shape.height = 6, shape.cameras = 3;
  const SplatCase splat = splat_random_case(desc, shape);
  const SplatJob job = splat_set_up(&splat);
  splat_run(&job);
  return job;
}

#define FORWARD j3d_splat_forward(job.plan, &bad, NULL)
#define BACKWARD j3d_splat_backward(job.plan, &job.device.args, &bad, NULL)

Test(splat_errors, plans) {
  j3d_splat_plan *plan;
#define PLAN j3d_splat_plan_create(context, &bad, &plan)
  REFUSED(j3d_splat_plan_create(context, NULL, &plan), "j3d_splat_desc is NULL");
  REFUSED(j3d_splat_plan_create(context, &INRIA_PLAN, NULL), "`plan` is NULL");
  REFUSED(j3d_splat_plan_create(NULL, &INRIA_PLAN, &plan), "the context is NULL");
  REFUSED_WITH(INRIA_PLAN, bad.size = 0, PLAN, "size");
  REFUSED_WITH(INRIA_PLAN, bad.convention = 2, PLAN, "`convention` is 2");
  REFUSED_WITH(INRIA_PLAN, bad.sh_degree = 5, PLAN, "sh_degree");
  REFUSED_WITH(INRIA_PLAN, bad.sh_degree = -1, PLAN, "sh_degree");
  REFUSED_WITH(INRIA_PLAN, bad.features = 3, PLAN, "one or the other");
  REFUSED_WITH(INRIA_PLAN, bad.fast = 1, PLAN, "excludes `backward`");
  REFUSED_WITH(INRIA_PLAN, bad.backward = 0, PLAN, "`absolute_gradient` needs `backward`");
  REFUSED_WITH(INRIA_PLAN, bad.camera_model = J3D_SPLAT_ORTHO, PLAN, "needs gsplat's convention");
  REFUSED_WITH(GSPLAT_PLAN, bad.camera_model = (j3d_splat_camera_model)3, PLAN, "`camera_model` is 3");
  REFUSED_WITH(FEATURES_PLAN, bad.features = 4097, PLAN, "features");
  REFUSED_WITH(FEATURES_PLAN, bad.features = -1, PLAN, "features");
  REFUSED_WITH(FEATURES_PLAN, (bad.features = 129, bad.absolute_gradient = 1), PLAN, "at most 128 features");
  cr_assert_null(plan);
}

Test(splat_errors, sizes) {
  const SplatJob job = small_job(INRIA_PLAN, (SplatShape){0});
  const j3d_splat_args good = job.device.args;
  size_t bytes;
#define MEASURE j3d_splat_state_bytes(job.plan, &bad, &bytes)
  REFUSED(j3d_splat_state_bytes(NULL, &good, &bytes), "`plan` is NULL");
  REFUSED(j3d_splat_state_bytes(job.plan, NULL, &bytes), "j3d_splat_args is NULL");
  REFUSED(j3d_splat_state_bytes(job.plan, &good, NULL), "`bytes` is NULL");
  REFUSED_WITH(good, bad.width = 0, MEASURE, "`width` is 0");
  REFUSED_WITH(good, bad.height = 32769, MEASURE, "from 1 to 32768");
  REFUSED_WITH(good, bad.cameras.rows = 0, MEASURE, "`cameras` has shape [0, 20]");
  REFUSED_WITH(good, bad.means.rows = -1, MEASURE, "`means` has shape [-1, 3]");
  REFUSED_WITH(good, bad.means.rows = 1 << 30, MEASURE, "under 2^31");
  REFUSED_WITH(good, bad.means.rows = INT64_MAX, MEASURE, "must be from 0 to 2147483647");
  REFUSED_WITH(good, (bad.width = bad.height = 32768, bad.cameras.rows = 5), MEASURE,
               "more than 2^32 pixels");
  REFUSED_WITH(good, bad.pair_capacity = -1, MEASURE, "`pair_capacity` is -1");
  REFUSED_WITH(good, bad.pair_capacity = (int64_t)1 << 31, MEASURE, "`pair_capacity` is 2147483648");
}

static j3d_status step(const SplatJob *job, const SplatCase *call) {
  const j3d_status status = j3d_splat_forward(job->plan, &call->args, NULL);
  return status ? status : j3d_splat_backward(job->plan, &call->args, &call->gradients, NULL);
}

static void expect_each_tensor_checked(j3d_splat_desc desc, SplatShape shape) {
  const SplatJob job = small_job(desc, shape);
  FOR_EACH_SPLAT_FIELD(field) {
    const j3d_tensor good = *splat_tensor(&job.device, field->offset);
    if (!good.data)
      continue;
    const char *last_word = strrchr(field->name, ' ');
    const char *name = last_word ? text_of("`gradients->%s`", last_word + 1) : text_of("%s`", field->name);
    const bool sets_a_size =
        good.data == job.device.args.means.data || good.data == job.device.args.cameras.data;
#define TENSOR splat_tensor(&bad, field->offset)
    REFUSED_WITH(job.device, TENSOR->dtype = J3D_F16, step(&job, &bad), text_of("%s has dtype f16", name));
    REFUSED_WITH(job.device, TENSOR->data = NULL, step(&job, &bad), name);
    REFUSED_WITH(job.device, TENSOR->data = (char *)good.data + 2, step(&job, &bad), name);
    REFUSED_WITH(job.device, TENSOR->row_stride = -1, step(&job, &bad), name);
    REFUSED_WITH(job.device, TENSOR->rows--, step(&job, &bad), sets_a_size ? "has shape" : name);
    REFUSED_WITH(job.device, TENSOR->cols++, step(&job, &bad), name);
  }
}

Test(splat_errors, every_tensor) {
  expect_each_tensor_checked(INRIA_PLAN, (SplatShape){0});
  expect_each_tensor_checked(GSPLAT_PLAN, (SplatShape){.split_sh = true, .channels_last = true});
  expect_each_tensor_checked(FEATURES_PLAN, (SplatShape){.covariances = true});
}

Test(splat_errors, tensors_that_are_missing_or_too_many) {
  SplatJob job = small_job(GSPLAT_PLAN, (SplatShape){0});
  j3d_splat_args good = job.device.args;
  REFUSED_WITH(good, bad.quats = (j3d_tensor){0}, FORWARD, "`quats`");
  REFUSED_WITH(good, bad.depth = (j3d_tensor){0}, FORWARD, "`depth`");
  REFUSED_WITH(good, bad.channels_last = 1, FORWARD, "`image` has shape [54, 20], but must be [360, 3]");
  REFUSED_WITH(good, bad.sh.cols = 12, FORWARD, "have 4 coefficients, but degree 2 needs 9");
  REFUSED_WITH(good, bad.sh_rest = good.sh, FORWARD,
               "`sh` has 9 coefficients, but beside `sh_rest` must have 1");
  REFUSED_WITH(good, bad.covariances = good.sh, FORWARD, "`scales` is given, but so is `covariances`");
  REFUSED_WITH(good, bad.features = good.scales, FORWARD, "`features` is given, but the plan has features=0");
  REFUSED_WITH(good, bad.inverse_depth = good.depth, FORWARD,
               "inverse_depth` is given, but the plan has inverse_depth=0");

  job = small_job(FEATURES_PLAN, (SplatShape){0});
  good = job.device.args;
  REFUSED_WITH(good, bad.sh = good.scales, FORWARD, "`sh` is given, but the plan has features=1");
  REFUSED_WITH(good, bad.sh_rest = good.scales, FORWARD, "`sh_rest` is given, but the plan has features=1");
}

Test(splat_errors, scalars) {
  const SplatJob job = small_job(INRIA_PLAN, (SplatShape){0});
  const j3d_splat_args good = job.device.args;
  REFUSED_WITH(good, bad.scale_modifier = -1, FORWARD, "`scale_modifier` is -1");
  REFUSED_WITH(good, bad.low_pass = INFINITY, FORWARD, "`low_pass` is inf");
  REFUSED_WITH(good, bad.near_plane = -0.5f, FORWARD, "`near_plane` is -0.5");
  REFUSED_WITH(good, bad.far_plane = NAN, FORWARD, "`far_plane` is nan");
  REFUSED_WITH(good, bad.max_alpha = 1, FORWARD, "`max_alpha` is 1");
  REFUSED_WITH(good, bad.max_alpha = 0.003f, FORWARD, "`max_alpha` is 0.003");
  REFUSED_WITH(good, bad.max_alpha = -0.0f, FORWARD, "`max_alpha` is -0");
  REFUSED_WITH(good, bad.radius_clip = NAN, FORWARD, "`radius_clip` is nan");
}

Test(splat_errors, memory) {
  const SplatJob job = small_job(INRIA_PLAN, (SplatShape){0});
  const j3d_splat_args good = job.device.args;
  REFUSED_WITH(good, bad.state = NULL, FORWARD, "`state`");
  REFUSED_WITH(good, bad.state_bytes--, FORWARD, "j3d_splat_state_bytes");
  REFUSED_WITH(good, bad.workspace_bytes--, FORWARD, "j3d_splat_workspace_bytes");
  REFUSED_WITH(good, bad.state = good.workspace, FORWARD, "overlap");
  REFUSED_WITH(good, bad.timings = &(j3d_splat_timings){0}, FORWARD, "j3d_splat_timings.size is 0");
  REFUSED_WITH(good, bad.state = (char *)good.state + 8, FORWARD, "aligned");
  REFUSED_WITH(good, bad.pairs = (void *)((char *)good.pairs + 4), FORWARD, "not aligned for i64");
  REFUSED_WITH(good, bad.depth = good.alpha, FORWARD, "overlap");
  REFUSED_WITH(good, bad.means.data = good.image.data, FORWARD, "overlap");
  REFUSED_WITH(good, bad.radii.data = good.state, FORWARD, "overlap");
  REFUSED_WITH(job.device.gradients, bad.means = good.means, BACKWARD, "overlap");
  REFUSED_WITH(job.device.gradients, bad.means2d = bad.abs_means2d, BACKWARD, "overlap");
  REFUSED(j3d_splat_mark_visible(job.plan, &good, NULL, NULL), "`visible` has 3 rows, but its data is NULL");
  REFUSED(j3d_splat_mark_visible(job.plan, &good, good.means.data, NULL), "overlap");
  REFUSED_WITH(good, (bad.means.rows = 3000000, bad.cameras.rows = 1500),
               j3d_splat_mark_visible(job.plan, &bad, good.state, NULL), "under 2^31");
  REFUSED_WITH(good, (void)0, j3d_splat_forward_growing(job.plan, &bad, &(j3d_allocator){0}, NULL),
               "the allocator lacks a function");
}

Test(splat_errors, gradients) {
  SplatJob job = small_job(GSPLAT_PLAN, (SplatShape){0});
  j3d_splat_gradients good = job.device.gradients;
  REFUSED(j3d_splat_backward(job.plan, &job.device.args, NULL, NULL), "j3d_splat_gradients is NULL");
  REFUSED_WITH(good, bad.inria_gradients = 1, BACKWARD, "needs Inria's convention");
  REFUSED_WITH(good, bad.covariances = good.sh, BACKWARD,
               "`gradients->covariances` is given, but `covariances` is not");
  REFUSED_WITH(good, bad.inverse_depth = good.depth, BACKWARD,
               "inverse_depth` is given, but the plan has inverse_depth=0");

  job = small_job(FEATURES_PLAN, (SplatShape){0});
  REFUSED_WITH(job.device.gradients, bad.abs_means2d = good.means2d, BACKWARD,
               "the plan has absolute_gradient=0");
  job = small_job((j3d_splat_desc){.sh_degree = 3}, (SplatShape){0});
  REFUSED(j3d_splat_backward(job.plan, &job.device.args, &job.device.gradients, NULL), "without `backward`");
}

Test(splat_errors, calls_that_wait_cannot_be_captured) {
  const SplatJob job = small_job(INRIA_PLAN, (SplatShape){0});
  j3d_splat_args args = job.device.args;
  j3d_splat_timings timings = {.size = sizeof timings};
  j3d_stream stream;
  j3d_graph graph;
  OK(j3d_stream_create(context, &stream));
  OK(j3d_capture_begin(context, stream));
  REFUSED(j3d_splat_forward_growing(job.plan, &args, NULL, stream), "cannot be captured");
  args.timings = &timings;
  REFUSED(j3d_splat_forward(job.plan, &args, stream), "cannot be captured");
  REFUSED(j3d_splat_backward(job.plan, &args, &job.device.gradients, stream), "cannot be captured");
  OK(j3d_capture_end(context, stream, &graph));
  j3d_graph_destroy(context, graph);
  j3d_stream_destroy(context, stream);
}
