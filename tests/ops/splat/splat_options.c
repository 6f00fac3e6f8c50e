/* Each input, option and output of the rasterizer against the reference. */
#include <math.h>

#include "tests/ops/splat/splat_job.h"

ON_EVERY_MACHINE(splat_options, inria) { splat_verify(splat_random_case(INRIA_PLAN, (SplatShape){0})); }

ON_GPU_AND_HOST(splat_options, gsplat) {
  splat_verify(splat_random_case(GSPLAT_PLAN, (SplatShape){.channels_last = true}));
}

/* The first Gaussians go from the axis itself, through the fisheye's series, to nearly a right angle. */
ON_GPU_AND_HOST(splat_options, camera_models) {
  const float offsets[] = {0, 1e-6f, 1e-3f, 0.05f, 0.079f, 0.081f, 0.3f, 2, 40};
  j3d_splat_desc desc = GSPLAT_PLAN;
  for (desc.camera_model = J3D_SPLAT_ORTHO; desc.camera_model <= J3D_SPLAT_FISHEYE; desc.camera_model++) {
    SplatCase splat = splat_random_case(desc, (SplatShape){.count = 100, .cameras = 2, .most_size = 12});
    splat.args.antialiasing = 1;
    *(j3d_splat_camera *)splat.args.cameras.data =
        (j3d_splat_camera){{1, 0, 0, 0, 1, 0, 0, 0, 1}, .fx = 21, .fy = 18, .cx = 36.3f, .cy = 24.6f};
    for (int i = 0; i < COUNT_OF(offsets); i++) {
      memcpy(row_of(splat.args.means, i), (float[]){offsets[i], -0.75f * offsets[i], 1}, sizeof(float[3]));
      *row_of(splat.args.opacities, i) = 0.3f;
    }
    cr_assert_gt(splat_count_visible((SplatCase[]){splat_verify(splat)}), 50);
  }
}

ON_GPU_AND_HOST(splat_options, several_cameras) {
  const SplatShape shape = {.seed = 1, .count = 131, .cameras = 3};
  splat_verify(splat_random_case(INRIA_PLAN, shape));
  SplatCase splat = splat_random_case(GSPLAT_PLAN, shape);
  splat.args.background.rows = 1;
  splat_verify(splat);
}

ON_GPU_AND_HOST(splat_options, image_sizes) {
  const int sizes[][2] = {{1, 1}, {64, 32}, {3, 133}, {145, 17}};
  for (int i = 0; i < COUNT_OF(sizes); i++)
    splat_verify(splat_random_case(
        INRIA_PLAN,
        (SplatShape){.count = 40, .width = sizes[i][0], .height = sizes[i][1], .channels_last = i % 2}));
}

ON_GPU_AND_HOST(splat_options, covariances_ignore_the_scale_modifier) {
  SplatCase splat = splat_random_case(INRIA_PLAN, (SplatShape){.covariances = true, .most_size = 12});
  splat.args.scale_modifier = 3;
  splat_verify(splat);
}

ON_GPU_AND_HOST(splat_options, inactive_coefficients_are_unread_and_get_zero) {
  enum { ACTIVE_FLOATS = 27 };
  for (int split = 0; split < 2; split++) {
    const SplatCase splat =
        splat_random_case(GSPLAT_PLAN, (SplatShape){.coefficients = 25, .split_sh = split});
    const j3d_tensor input = split ? splat.args.sh_rest : splat.args.sh;
    const int first_inactive = split ? ACTIVE_FLOATS - 3 : ACTIVE_FLOATS;
    for (int64_t i = 0; i < element_count(input); i++)
      if (i % input.cols >= first_inactive)
        row_of(input, 0)[i] = NAN;
    const j3d_splat_gradients got = splat_verify(splat).gradients;
    for (int64_t i = 0; i < element_count(input); i++)
      cr_assert(i % input.cols < first_inactive || row_of(split ? got.sh_rest : got.sh, 0)[i] == 0);
  }
}

/* ---- Scalars ---- */

static void verify_in_both_conventions(void (*set_options)(j3d_splat_args *)) {
  for (int gsplat = 0; gsplat < 2; gsplat++) {
    SplatCase splat =
        splat_random_case(gsplat ? GSPLAT_PLAN : INRIA_PLAN, (SplatShape){.seed = 2, .count = 150});
    set_options(&splat.args);
    cr_assert_gt(splat_count_visible((SplatCase[]){splat_verify(splat)}), 20);
  }
}

static void antialias(j3d_splat_args *args) {
  args->antialiasing = 1;
  args->background = (j3d_tensor){0};
}

static void change_every_scalar(j3d_splat_args *args) {
  args->scale_modifier = 0.7f;
  args->low_pass = 1.5f;
  args->near_plane = 1.5f;
  args->far_plane = 4.5f;
  args->max_alpha = 0.6f;
  args->radius_clip = 5;
}

static void remove_the_low_pass(j3d_splat_args *args) { args->low_pass = -0.0f; }
static void shrink_to_points(j3d_splat_args *args) { args->scale_modifier = -0.0f; }

ON_GPU_AND_HOST(splat_options, antialiasing) { verify_in_both_conventions(antialias); }
ON_GPU_AND_HOST(splat_options, scalars) { verify_in_both_conventions(change_every_scalar); }

ON_GPU_AND_HOST(splat_options, negative_zero_is_zero) {
  verify_in_both_conventions(remove_the_low_pass);
  verify_in_both_conventions(shrink_to_points);
}

ON_GPU_AND_HOST(splat_options, antialiasing_has_a_floor) {
  SplatCase splat =
      splat_random_case(INRIA_PLAN, (SplatShape){.count = 100, .least_size = 0.01, .most_size = 0.3});
  splat.args.antialiasing = 1;
  for (int i = 0; i < 100; i++) /* the floor leaves 1 / 200 of an opacity */
    *row_of(splat.args.opacities, i) = 1;
  splat_verify(splat);
}

ON_GPU_AND_HOST(splat_options, inria_gradients) {
  SplatCase splat = splat_random_case(INRIA_PLAN, (SplatShape){.seed = 3});
  splat.args.antialiasing = 1;
  splat.args.scale_modifier = 1.25f;
  splat.gradients.inria_gradients = 1;
  splat_verify(splat);
}

/* ---- Planes ---- */

static void expect_visible(j3d_splat_desc desc, float near_plane, float far_plane, const char *wanted) {
  const float depths[] = {-1, 0.005f, 0.01f, 0.1f, 0.2f, 0.21f, 2, 3, 1e10f, 2e10f, NAN};
  enum { COUNT = COUNT_OF(depths) };
  SplatCase splat = splat_random_case(desc, (SplatShape){.count = COUNT, .cameras = 2});
  splat.args.near_plane = near_plane, splat.args.far_plane = far_plane;
  j3d_splat_camera *cameras = splat.args.cameras.data;
  for (int i = 0; i < 2; i++) { /* the second looks the other way */
    const float forward = i ? -1 : 1;
    cameras[i] =
        (j3d_splat_camera){{forward, 0, 0, 0, 1, 0, 0, 0, forward}, .fx = 50, .fy = 50, .cx = 30, .cy = 20};
  }
  for (int i = 0; i < COUNT; i++) {
    memcpy(row_of(splat.args.means, i), (float[]){0, 0, depths[i]}, sizeof(float[3]));
    *row_of(splat.args.opacities, i) = 0.5f;
  }

  const SplatJob job = splat_set_up(&splat);
  const j3d_splat_args args = {.size = sizeof args,
                               .means = job.device.args.means,
                               .cameras = job.device.args.cameras,
                               .near_plane = near_plane,
                               .far_plane = far_plane};
  uint8_t *marks = on_device(NULL, 2 * COUNT + 1);
  OK(j3d_splat_mark_visible(job.plan, &args, marks, NULL));
  const uint8_t *visible = on_host(marks, 2 * COUNT + 1);
  const j3d_tensor radii = splat_run(&job).args.radii;
  for (int64_t i = 0; i < radii.rows; i++) {
    cr_assert_eq(visible[i], wanted[i] - '0', "mark %ld of %s", i, wanted);
    cr_assert_eq(((int32_t *)radii.data)[i * radii.cols] > 0, visible[i], "radius %ld of %s", i, wanted);
  }
  cr_assert_eq(visible[radii.rows], 0xff);
}

ON_GPU_AND_HOST(splat_options, marks_and_radii_follow_the_planes) {
  expect_visible(INRIA_PLAN, 0, 0, "0000011111010000000000");
  expect_visible(GSPLAT_PLAN, 0, 0, "0011111110010000000000");
  expect_visible(INRIA_PLAN, 2, 3, "0000000100000000000000");
  expect_visible(GSPLAT_PLAN, 2, 3, "0000001100000000000000");
  expect_visible(INRIA_PLAN, -0.0f, 0.1f, "0111000000000000000000");
}

/* ---- Features ---- */

static void verify_features(j3d_splat_desc desc, SplatShape shape) {
  shape.count = 120, shape.width = 41, shape.height = 35, shape.most_size = 16;
  desc.backward = 1;
  splat_verify(splat_random_case(desc, shape));
}

ON_GPU_AND_HOST(splat_options, features_1) {
  verify_features((j3d_splat_desc){.features = 1}, (SplatShape){0});
}

ON_GPU_AND_HOST(splat_options, features_3_shared_or_per_camera) {
  for (int per_camera = 0; per_camera < 2; per_camera++)
    verify_features((j3d_splat_desc){.convention = J3D_SPLAT_GSPLAT, .features = 3, .inverse_depth = 1},
                    (SplatShape){.cameras = 2, .features_per_camera = per_camera, .covariances = per_camera});
}

ON_GPU_AND_HOST(splat_options, features_32) {
  verify_features((j3d_splat_desc){.features = 32}, (SplatShape){.channels_last = true});
}

ON_EVERY_MACHINE(splat_options, features_33) {
  verify_features((j3d_splat_desc){.features = 33, .alpha = 1, .depth = 1}, (SplatShape){.cameras = 2});
}

ON_GPU_AND_HOST(splat_options, features_128_with_absolute_gradient) {
  verify_features((j3d_splat_desc){.features = 128, .depth = 1, .absolute_gradient = 1},
                  (SplatShape){.channels_last = true});
}

ON_GPU_AND_HOST(splat_options, features_261) {
  verify_features((j3d_splat_desc){.features = 261, .alpha = 1}, (SplatShape){0});
}

ON_GPU_AND_HOST(splat_options, degree_4) {
  j3d_splat_desc desc = INRIA_PLAN;
  desc.sh_degree = 4;
  splat_verify(splat_random_case(desc, (SplatShape){.count = 150, .cameras = 2}));
  splat_verify(splat_random_case(desc, (SplatShape){.count = 150, .split_sh = true}));
}

ON_GPU_AND_HOST(splat_options, a_field_of_view_apart_from_the_cameras) {
  SplatCase splat = splat_random_case(INRIA_PLAN, (SplatShape){.count = 150});
  const j3d_splat_camera *camera = splat.args.cameras.data;
  const j3d_tensor own = splat_oracle(&splat).args.image;
  splat.args.tan_half_fov[0] = 1.01f * (float)splat.args.width / 2 / camera->fx;
  cr_assert_eq(relative_error(splat_oracle(&splat).args.image, own), 0);
  splat.args.tan_half_fov[1] = 0.8f * (float)splat.args.height / 2 / camera->fy;
  cr_assert_gt(relative_error(splat_verify(splat).args.image, own), 0.01);
}

/* One block has all of their splats, so several share the listing of their pairs. */
ON_GPU_AND_HOST(splat_options, a_few_gaussians_that_fill_the_screen) {
  const SplatShape shape = {.count = 9, .width = 200, .height = 150, .least_size = 20, .most_size = 200};
  splat_verify(splat_random_case(INRIA_PLAN, shape));
}

/* ---- Forward only ---- */

ON_GPU_AND_HOST(splat_options, forward_only) {
  splat_verify(splat_random_case((j3d_splat_desc){.sh_degree = 3}, (SplatShape){.split_sh = true}));
}

ON_EVERY_MACHINE(splat_options, fast_is_within_60_db) {
  splat_verify(splat_random_case((j3d_splat_desc){.sh_degree = 3, .fast = 1}, (SplatShape){0}));
}

ON_GPU_AND_HOST(splat_options, fast_features_and_depth_are_within_60_db) {
  const j3d_splat_desc desc = {
      .convention = J3D_SPLAT_GSPLAT, .features = 5, .alpha = 1, .depth = 1, .fast = 1};
  splat_verify(splat_random_case(desc, (SplatShape){.channels_last = true}));
}
