/* The float64 rasterizer itself, against recorded results and finite differences. */
#include <math.h>

#include "reference/scene.h"
#include "reference/splat.h"
#include "tests/ops/splat/splat_case.h"

static void expect_goldens(bool inria_gradients) {
  for (int i = 0; i < SPLAT_GOLDEN_COUNT; i++) {
    const SplatCase golden = splat_golden_case(i, inria_gradients), got = splat_oracle(&golden);
    splat_expect_golden(&got, &golden);
  }
}

Test(splat_reference, reproduces_the_goldens) { expect_goldens(false); }
Test(splat_reference, reproduces_the_goldens_with_inria_gradients) { expect_goldens(true); }

/* Faint Gaussians wider than the image, so that a small step changes no skip, stop or rectangle. The low-pass
 * is widened to match, or antialiasing would do next to nothing. */
static SplatCase smooth_case(j3d_splat_desc desc, SplatShape shape) {
  desc.alpha = desc.depth = desc.inverse_depth = desc.backward = desc.absolute_gradient = 1;
  shape.count = 8, shape.width = 12, shape.height = 10;
  shape.least_size = 8, shape.most_size = 40;
  SplatCase splat = splat_random_case(desc, shape);
  splat.args.low_pass = 30;
  for (int i = 0; i < shape.count; i++)
    *row_of(splat.args.opacities, i) = 0.3f + 0.05f * (float)i;
  splat_place(&splat, 0, -4, 4, 0.9); /* past the Jacobian's limits */
  splat_place(&splat, 1, 5, 13, 0.8);
  return splat;
}

static double loss_of(SplatCase splat) {
  splat.desc.backward = 0;
  splat = splat_oracle(&splat);
  double loss = 0;
  FOR_EACH_SPLAT_FIELD(field) {
    const j3d_tensor image = *splat_tensor(&splat, field->offset);
    for (int64_t i = 0; field->role == SPLAT_IMAGE && i < element_count(image); i++)
      loss += (double)row_of(image, 0)[i] * row_of(*splat_tensor(&splat, field->partner), 0)[i];
  }
  return loss;
}

static double central_difference(const SplatCase *splat, float *input, float step) {
  const float value = *input, above = value + step, below = value - step;
  *input = above;
  const double loss_above = loss_of(*splat);
  *input = below;
  const double loss_below = loss_of(*splat);
  *input = value;
  return (loss_above - loss_below) / ((double)above - below);
}

/* Extrapolated to a step of zero. */
static double slope_by(const SplatCase *splat, float *input, float step) {
  return (4 * central_difference(splat, input, step) - central_difference(splat, input, 2 * step)) / 3;
}

static bool is_intrinsic(int64_t column) {
  const size_t offset = column * sizeof(float);
  return offset >= offsetof(j3d_splat_camera, fx) && offset <= offsetof(j3d_splat_camera, cy);
}

/* Long enough to outweigh the images' rounding to float32. */
static float step_for(const SplatCase *splat, j3d_tensor input, int64_t column) {
  if (input.data == splat->args.cameras.data && is_intrinsic(column))
    return 0.05f;
  if (input.data == splat->args.covariances.data)
    return 0.1f;
  return input.data == splat->args.scales.data || input.data == splat->args.quats.data ? 0.03f : 0.002f;
}

static void expect_finite_differences(const SplatCase *splat) {
  const SplatCase analytic = splat_oracle(splat);
  FOR_EACH_SPLAT_FIELD(field) {
    const j3d_tensor input = *splat_tensor(splat, field->offset);
    if (field->role != SPLAT_INPUT || !field->partner || !input.data)
      continue;
    const j3d_tensor slopes = host_zeros(input.rows, input.cols);
    for (int64_t i = 0; i < element_count(input); i++)
      row_of(slopes, 0)[i] =
          (float)slope_by(splat, row_of(input, 0) + i, step_for(splat, input, i % input.cols));
    const double error = relative_error(*splat_tensor(&analytic, field->partner), slopes);
    cr_assert(error < 1e-3, "the gradient of %s is off by %g", field->name, error);
    if (input.data == splat->args.cameras.data)
      cr_assert_lt(relative_error(splat_intrinsics(analytic.gradients.cameras), splat_intrinsics(slopes)),
                   1e-3);
  }
}

Test(splat_reference, differentiates_harmonics) {
  SplatCase splat = smooth_case((j3d_splat_desc){.sh_degree = 3}, (SplatShape){.cameras = 2});
  splat.args.antialiasing = 1;
  splat.args.scale_modifier = 1.2f;
  expect_finite_differences(&splat);
}

Test(splat_reference, differentiates_the_limit_on_alpha_in_each_convention) {
  for (int gsplat = 0; gsplat < 2; gsplat++) {
    SplatCase splat = smooth_case((j3d_splat_desc){.convention = gsplat, .sh_degree = 2},
                                  (SplatShape){.coefficients = 16, .split_sh = true, .channels_last = true});
    splat.args.antialiasing = 1;
    splat.args.max_alpha = 0.7f;
    *row_of(splat.args.opacities, 2) = 100; /* limited at every pixel, so that no step crosses the kink */
    expect_finite_differences(&splat);
  }
}

Test(splat_reference, differentiates_features_and_covariances) {
  for (int per_camera = 0; per_camera < 2; per_camera++) {
    const SplatCase splat =
        smooth_case((j3d_splat_desc){.features = 5},
                    (SplatShape){.cameras = 2, .covariances = true, .features_per_camera = per_camera});
    expect_finite_differences(&splat);
  }
}

Test(splat_reference, differentiates_the_other_camera_models) {
  for (j3d_splat_camera_model model = J3D_SPLAT_ORTHO; model <= J3D_SPLAT_FISHEYE; model++) {
    SplatCase splat =
        smooth_case((j3d_splat_desc){.convention = J3D_SPLAT_GSPLAT, .camera_model = model}, (SplatShape){0});
    splat.args.antialiasing = 1;
    expect_finite_differences(&splat);
  }
}

/* Moving the principal point moves every centre, and nothing else while no Jacobian is limited. */
Test(splat_reference, differentiates_the_centres_in_each_conventions_unit) {
  for (int gsplat = 0; gsplat < 2; gsplat++) {
    SplatCase splat = smooth_case((j3d_splat_desc){.convention = gsplat}, (SplatShape){0});
    for (int i = 0; i < splat.args.means.rows; i++)
      splat_place(&splat, i, 1 + i, 8 - i, 1 + i);
    const j3d_tensor means2d = splat_oracle(&splat).gradients.means2d;
    j3d_splat_camera *camera = splat.args.cameras.data;
    const double wanted[2] = {slope_by(&splat, &camera->cx, 0.1f) * (gsplat ? 1 : splat.args.width / 2.0),
                              slope_by(&splat, &camera->cy, 0.1f) * (gsplat ? 1 : splat.args.height / 2.0)};
    for (int axis = 0; axis < 2; axis++) {
      double sum = 0, magnitude = 0;
      for (int i = 0; i < means2d.rows; i++) {
        sum += row_of(means2d, i)[axis];
        magnitude += fabsf(row_of(means2d, i)[axis]);
      }
      cr_assert_float_eq(sum, wanted[axis], 1e-3 * magnitude, "%g, not %g", sum, wanted[axis]);
    }
  }
}

Test(splat_reference, absolute_gradient_sums_over_pixels) {
  const SplatCase splat = smooth_case((j3d_splat_desc){0}, (SplatShape){.channels_last = true});
  const j3d_tensor sums = host_zeros(splat.args.means.rows, 2);
  for (int64_t pixel = 0; pixel < splat.args.image.rows; pixel++) {
    SplatCase alone = splat;
    FOR_EACH_SPLAT_FIELD(field) {
      if (field->role != SPLAT_UPSTREAM)
        continue;
      const j3d_tensor all = *splat_tensor(&splat, field->offset), one = host_zeros(all.rows, all.cols);
      memcpy(row_of(one, pixel), row_of(all, pixel), all.cols * sizeof(float));
      *splat_tensor(&alone, field->offset) = one;
    }
    const float *means2d = splat_oracle(&alone).gradients.means2d.data;
    for (int64_t i = 0; i < element_count(sums); i++)
      row_of(sums, 0)[i] += fabsf(means2d[i]);
  }
  cr_assert_lt(relative_error(splat_oracle(&splat).gradients.abs_means2d, sums), 1e-5);
}

Test(splat_reference, tile_step_leaves_out_whole_tiles) {
  enum { STEP = 3, TILE = 16 };
  SplatCase splat = splat_random_case((j3d_splat_desc){.features = 1, .backward = 1}, (SplatShape){0});
  const int width = splat.args.width, columns = (width + TILE - 1) / TILE;
  const SplatCase stepped = splat_oracle(&splat);
  cr_assert(splat_reference(&stepped.desc, &stepped.args, &stepped.gradients, STEP));

  const j3d_tensor whole = splat_oracle(&splat).args.image;
  for (int y = 0; y < splat.args.height; y++)
    for (int x = 0; x < width; x++) {
      const bool is_drawn = (y / TILE * columns + x / TILE) % STEP == 0;
      const float got = row_of(stepped.args.image, y)[x];
      cr_assert(is_drawn ? got == row_of(whole, y)[x] : isnan(got), "pixel %d, %d", x, y);
      row_of(splat.gradients.image, y)[x] *= (float)is_drawn;
    }
  const SplatCase masked = splat_oracle(&splat);
  cr_assert_eq(relative_error(stepped.gradients.means, masked.gradients.means), 0);
  cr_assert_arr_eq(stepped.args.radii.data, masked.args.radii.data, splat.args.radii.rows * sizeof(int32_t));
}

Test(splat_reference, a_framed_scene_fills_the_view_despite_outliers) {
  enum { COUNT = 2000 };
  Scene scene;
  cr_assert(scene_generate(&scene, 1, COUNT, 1));
  scene.means[0] = 1e6f;
  scene.means[4] = NAN;
  SplatCase splat =
      splat_random_case((j3d_splat_desc){.sh_degree = 1, .alpha = 1}, (SplatShape){.count = COUNT});
  j3d_splat_args *args = &splat.args;
  args->means.data = scene.means, args->scales.data = scene.scales, args->quats.data = scene.quats;
  args->opacities.data = scene.opacities, args->sh.data = scene.sh;
  *(j3d_splat_camera *)args->cameras.data = scene_frame(&scene, args->width, args->height);
  splat = splat_oracle(&splat);
  scene_free(&scene);

  int visible = 0;
  double coverage = 0;
  for (int i = 0; i < COUNT; i++)
    visible += ((int32_t *)args->radii.data)[i] > 0;
  for (int64_t i = 0; i < element_count(args->alpha); i++)
    coverage += row_of(args->alpha, 0)[i] / (double)element_count(args->alpha);
  cr_assert_eq(visible, COUNT - 2);
  cr_assert(coverage > 0.3 && coverage < 0.7, "%g", coverage);
}
