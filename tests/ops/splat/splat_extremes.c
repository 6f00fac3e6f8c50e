/* Scenes and cameras that are unusual but valid, and must render and differentiate as well as any. */
#include "tests/ops/splat/splat_job.h"

static const SplatShape SMALL = {.count = 80, .width = 41, .height = 35, .most_size = 10};

/* All but the first Gaussian. */
static j3d_tensor behind_the_first(j3d_tensor tensor) {
  tensor.data = row_of(tensor, 1);
  tensor.rows--;
  return tensor;
}

ON_GPU_AND_HOST(splat_extremes, a_bright_gaussian_costs_those_behind_it_nothing) {
  for (int gsplat = 0; gsplat < 2; gsplat++) {
    SplatCase splat = splat_random_case(gsplat ? GSPLAT_PLAN : INRIA_PLAN, SMALL);
    splat_place(&splat, 0, 20, 17, 0.25);
    *row_of(splat.args.opacities, 0) = 0.9f;
    for (int axis = 0; axis < 3; axis++)
      row_of(splat.args.scales, 0)[axis] = 0.1f;
    const SplatCase ordinary = splat_expectation(&splat).wanted;
    const j3d_splat_gradients wanted = ordinary.gradients; /* they do not depend on the colour in front */
    *row_of(splat.args.sh.data ? splat.args.sh : splat.args.features, 0) = 1e8f;
    const SplatJob job = splat_set_up(&splat);
    const SplatCase got = splat_run(&job);
    cr_assert_gt(relative_error(got.args.image, ordinary.args.image), 1e4);
    cr_assert_lt(
        relative_error(behind_the_first(got.gradients.opacities), behind_the_first(wanted.opacities)), 1e-4);
    cr_assert_lt(relative_error(behind_the_first(got.gradients.means), behind_the_first(wanted.means)), 1e-4);
  }
}

/* Negating a row of the view and its focal length changes nothing. */
ON_GPU_AND_HOST(splat_extremes, a_negated_axis_with_its_focal_length_gives_the_same_image) {
  for (int i = 0; i < 4; i++) {
    const SplatCase splat = splat_random_case(i / 2 ? GSPLAT_PLAN : INRIA_PLAN, SMALL);
    const j3d_tensor wanted = splat_oracle(&splat).args.image;
    j3d_splat_camera *camera = splat.args.cameras.data;
    const int axis = i % 2;
    for (int column = 0; column < 3; column++)
      camera->rotation[3 * axis + column] *= -1;
    camera->translation[axis] *= -1;
    *(axis ? &camera->fy : &camera->fx) *= -1;
    cr_assert_lt(relative_error(splat_verify(splat).args.image, wanted), 1e-4);
  }
}

ON_GPU_AND_HOST(splat_extremes, a_tiny_low_pass) {
  static const float VARIANCES[] = {1e-4f, 1e-12f, 1e-30f, 1e-44f, -0.0f};
  for (int i = 0; i < 2 * COUNT_OF(VARIANCES); i++) {
    SplatShape shape = SMALL;
    shape.seed = i, shape.least_size = 0.01;
    SplatCase splat = splat_random_case(i % 2 ? GSPLAT_PLAN : INRIA_PLAN, shape);
    splat.args.low_pass = VARIANCES[i / 2];
    splat.args.antialiasing = i / 2 % 2;
    splat_verify(splat);
  }
}

/* A few pixels lie close enough to each needle to see it. Their alphas hang on the last digits of its place.
 */
ON_GPU_AND_HOST(splat_extremes, needles_far_thinner_than_a_pixel_keep_their_gradients) {
  const SplatShape shape = {.count = 2000, .least_size = 20, .most_size = 30};
  SplatCase splat = splat_random_case(INRIA_PLAN, shape);
  splat.args.low_pass = 1e-6f;
  for (int i = 0; i < shape.count; i++) {
    float *scales = row_of(splat.args.scales, i);
    scales[1] = scales[2] = scales[0] / 20000;
  }
  const SplatJob job = splat_set_up(&splat);
  cr_assert_lt(relative_error(splat_run(&job).gradients.scales, splat_oracle(&splat).gradients.scales), 0.02);
}

/* The gradient of a needle's length is what is left of terms that are its length squared times as large. */
ON_GPU_AND_HOST(splat_extremes, needles_longer_than_the_image_keep_their_gradients) {
  const SplatShape shape = {.count = 30, .width = 400, .height = 300, .least_size = 300, .most_size = 600};
  SplatCase splat = splat_random_case(INRIA_PLAN, shape);
  for (int i = 0; i < shape.count; i++) {
    float *scales = row_of(splat.args.scales, i);
    scales[1] = scales[2] = scales[0] * 1e-7f;
  }
  splat_verify(splat);
}

ON_GPU_AND_HOST(splat_extremes, the_backward_call_needs_no_images) {
  SplatCase splat = splat_random_case(INRIA_PLAN, SMALL);
  const SplatExpectation expectation = splat_expectation(&splat);
  const SplatJob job = splat_set_up(&splat);
  j3d_splat_args args = job.device.args;
  OK(j3d_splat_forward(job.plan, &args, NULL));
  args.image = args.alpha = args.depth = args.inverse_depth = (j3d_tensor){0};
  OK(j3d_splat_backward(job.plan, &args, &job.device.gradients, NULL));
  const SplatCase got = splat_download(&job);
  splat_expect(&got, &expectation);
}
