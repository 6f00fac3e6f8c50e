/* The rasterizer's operators: the scenes that they are tried on, and their results. */
#include <stdlib.h>
#include <string.h>

#include <jit3d/operation.h>
#include <jit3d/ops/splat.h>

#include "base/numbers.h"
#include "base/status.h"
#include "reference/harmonics.h"
#include "reference/scene.h"
#include "reference/splat_stages.h"
#include "reference/values.h"

j3d_hook splat_sample, splat_backward_sample, splat_camera_sample, splat_pinholes_sample,
    splat_visible_sample;
j3d_hook splat_forward_reference, splat_backward_reference, splat_describe_reference, splat_visible_reference,
    splat_camera_reference, splat_pinholes_reference, splat_harmonics_gradient_reference;

/* The reference renders about so many tiles of an image, evenly spread. */
static int tile_step(const j3d_splat_call *call) {
  enum { CHECKED_TILES = 64 };
  return (int)(ceil_div(call->width, ORACLE_TILE) * ceil_div(call->height, ORACLE_TILE) / CHECKED_TILES) | 1;
}

/* ---- Samples ---- */

static void copy_to(const j3d_tensor *tensor, const void *values) {
  if (tensor->data)
    memcpy(tensor->data, values, tensor->rows * tensor->cols * sizeof(float));
}

j3d_status splat_sample(const j3d_run *run) {
  const j3d_splat_call *call = run->call;
  const int degree = (int)((const j3d_splat_problem *)run->problem)->sh_degree;
  Scene scene = {0};
  REQUIRE(call->coefficients == (degree + 1L) * (degree + 1) && !call->covariances.data,
          "a generated scene has scales, and the harmonics of its degree");
  const bool has_memory = scene_generate(&scene, 1, call->means.rows, degree);
  if (has_memory) {
    j3d_splat_camera camera = scene_frame(&scene, (int)call->width, (int)call->height);
    copy_to(&call->means, scene.means);
    copy_to(&call->scales, scene.scales);
    copy_to(&call->quats, scene.quats);
    copy_to(&call->opacities, scene.opacities);
    copy_to(&call->sh, scene.sh);
    for (int64_t view = 0; view < call->views; view++, camera.cx++)
      memcpy(oracle_row(call->cameras, view), &camera, sizeof camera);
  }
  scene_free(&scene);
  return has_memory ? J3D_OK : OUT_OF_MEMORY();
}

/* On the tiles that the reference leaves out, the upstream gradient is too small to count, yet as costly. */
j3d_status splat_backward_sample(const j3d_run *run) {
  const j3d_splat_backward_call *call = run->call;
  const j3d_tensor *images[] = {&call->grad_image, &call->grad_alpha_image, &call->grad_depth_image,
                                &call->grad_inverse_depth_image};
  const int64_t columns = ceil_div(call->width, ORACLE_TILE), step = tile_step(run->call);
  for (int which = 0; which < COUNT_OF(images); which++)
    for (int64_t i = 0; i < images[which]->rows * images[which]->cols; i++) {
      const int64_t pixel = call->channels_last ? i / images[which]->cols : i;
      if ((pixel / call->width % call->height / ORACLE_TILE * columns + pixel % call->width / ORACLE_TILE) %
          step)
        ((float *)images[which]->data)[i] *= 0x1p-30f;
    }
  return J3D_OK;
}

/* It sees the cube from -1 to 1 from outside. */
static j3d_splat_camera some_camera(int width, int height) { return scene_frame(&(Scene){0}, width, height); }

j3d_status splat_camera_sample(const j3d_run *run) {
  j3d_splat_camera_call *call = run->call;
  const j3d_splat_camera camera = some_camera((int)call->width, (int)call->height);
  float view[4][4] = {[3][3] = 1}, projection[4][4];
  call->tan_half_fov = (j3d_reals){2, {camera.cx / camera.fx, camera.cy / camera.fy}};
  for (int i = 0; i < 12; i++)
    view[i / 4][i % 4] = i % 4 == 3 ? camera.translation[i / 4] : camera.rotation[i / 4 * 3 + i % 4];
  for (int i = 0; i < 16; i++)
    projection[i / 4][i % 4] =
        i < 8 ? view[i / 4][i % 4] / (float)call->tan_half_fov.at[i / 4] : view[2][i % 4];
  call->view_is_transposed = call->projection_is_transposed = false;
  copy_to(&call->view, view);
  copy_to(&call->projection, projection);
  copy_to(&call->position, camera.position);
  return J3D_OK;
}

j3d_status splat_pinholes_sample(const j3d_run *run) {
  const j3d_splat_pinholes_call *call = run->call;
  for (int i = 0; i < call->views; i++) {
    const j3d_splat_camera camera = some_camera(64 + i, 48);
    const float lens[] = {camera.fx, 0, camera.cx, 0, camera.fy, camera.cy, 0, 0, 1};
    float view[16] = {[15] = 1};
    for (int j = 0; j < 12; j++)
      view[j] = j % 4 == 3 ? camera.translation[j / 4] : camera.rotation[j / 4 * 3 + j % 4];
    memcpy(oracle_row(call->viewmats, i), view, sizeof view);
    memcpy(oracle_row(call->intrinsics, i), lens, sizeof lens);
  }
  return J3D_OK;
}

/* The planes cut through the means. */
j3d_status splat_visible_sample(const j3d_run *run) {
  j3d_splat_visible_call *call = run->call;
  const j3d_splat_camera camera = some_camera(64, 64);
  for (int64_t view = 0; view < call->views; view++)
    memcpy(oracle_row(call->cameras, view), &camera, sizeof camera);
  call->near_plane = camera.translation[2] - 0.5;
  call->far_plane = camera.translation[2] + 0.5;
  return J3D_OK;
}

/* ---- References ---- */

static j3d_splat_desc description_of(const j3d_run *run) {
  const j3d_splat_problem *problem = run->problem;
  return (j3d_splat_desc){.convention = problem->convention,
                          .features = (int32_t)problem->features,
                          .sh_degree = (int32_t)problem->sh_degree,
                          .camera_model = problem->camera_model};
}

/* There, 0 would stand for the default. */
static float typed(double value) { return value == 0 ? -0.0f : (float)value; }

/* The three operators that have a scene all begin with it. */
static j3d_splat_args scene_of(const j3d_splat_call *call) {
  return (j3d_splat_args){.means = call->means,
                          .scales = call->scales,
                          .quats = call->quats,
                          .covariances = call->covariances,
                          .opacities = call->opacities,
                          .sh = call->sh,
                          .sh_rest = call->sh_rest,
                          .features = call->colors,
                          .cameras = call->cameras,
                          .background = call->background,
                          .width = (int32_t)call->width,
                          .height = (int32_t)call->height,
                          .channels_last = (int32_t)call->channels_last,
                          .antialiasing = (int32_t)call->antialiasing,
                          .scale_modifier = typed(call->scale_modifier),
                          .low_pass = typed(call->low_pass),
                          .near_plane = typed(call->near_plane),
                          .far_plane = typed(call->far_plane),
                          .max_alpha = (float)call->max_alpha,
                          .radius_clip = (float)call->radius_clip,
                          .tan_half_fov = {(float)call->tan_x, (float)call->tan_y}};
}

/* Every tensor of a batch has an equal run of rows for each scene, but for a background that all share. */
static void narrow(const j3d_splat_call *call, int64_t scene, j3d_splat_args *args, j3d_splat_gradients *of) {
  j3d_tensor *tensors[] = {&args->means,         &args->scales,      &args->quats,   &args->covariances,
                           &args->opacities,     &args->sh,          &args->sh_rest, &args->features,
                           &args->cameras,       &args->image,       &args->alpha,   &args->depth,
                           &args->inverse_depth, &args->radii,       &of->image,     &of->alpha,
                           &of->depth,           &of->inverse_depth, &of->means,     &of->scales,
                           &of->quats,           &of->covariances,   &of->opacities, &of->sh,
                           &of->sh_rest,         &of->features,      &of->cameras,   &of->means2d,
                           &of->abs_means2d,     &args->background};
  for (int i = 0; call->scenes && i < COUNT_OF(tensors) - !call->background_per_view; i++)
    if (tensors[i]->data) {
      tensors[i]->rows /= call->scenes;
      tensors[i]->data = oracle_row(*tensors[i], scene * tensors[i]->rows);
    }
}

static j3d_status render_scenes(const j3d_run *run, j3d_splat_args args,
                                const j3d_splat_gradients *gradients) {
  const j3d_splat_call *call = run->call;
  const j3d_splat_desc desc = description_of(run);
  for (int64_t scene = 0; scene < max_i64(call->scenes, 1); scene++) {
    j3d_splat_args own = args;
    j3d_splat_gradients of = gradients ? *gradients : (j3d_splat_gradients){0};
    narrow(call, scene, &own, &of);
    if (!splat_reference(&desc, &own, gradients ? &of : NULL, tile_step(call)))
      return OUT_OF_MEMORY();
  }
  return J3D_OK;
}

j3d_status splat_forward_reference(const j3d_run *run) {
  const j3d_splat_call *call = run->call;
  j3d_splat_args args = scene_of(call);
  args.image = call->image;
  args.alpha = call->alpha_image;
  args.depth = call->depth_image;
  args.inverse_depth = call->inverse_depth_image;
  args.radii = call->radii;
  return render_scenes(run, args, NULL);
}

j3d_status splat_backward_reference(const j3d_run *run) {
  const j3d_splat_backward_call *call = run->call;
  const j3d_splat_gradients gradients = {.image = call->grad_image,
                                         .alpha = call->grad_alpha_image,
                                         .depth = call->grad_depth_image,
                                         .inverse_depth = call->grad_inverse_depth_image,
                                         .means = call->grad_means,
                                         .scales = call->grad_scales,
                                         .quats = call->grad_quats,
                                         .covariances = call->grad_covariances,
                                         .opacities = call->grad_opacities,
                                         .sh = call->grad_sh,
                                         .sh_rest = call->grad_sh_rest,
                                         .features = call->grad_colors,
                                         .cameras = call->grad_cameras,
                                         .means2d = call->grad_padded_means2d.data ? call->grad_padded_means2d
                                                                                   : call->grad_means2d,
                                         .abs_means2d = call->grad_abs_means2d,
                                         .inria_gradients = (int32_t)call->inria_gradients};
  for (int64_t row = 0; row < call->grad_padded_means2d.rows; row++)
    element_store(&call->grad_padded_means2d, row, 2, 0);
  return render_scenes(run, scene_of(run->call), &gradients);
}

j3d_status splat_harmonics_gradient_reference(const j3d_run *run) {
  const j3d_splat_harmonics_gradient_call *call = run->call;
  const j3d_splat_problem *problem = run->problem;
  const j3d_splat_camera *camera = call->cameras.data;
  for (int64_t row = 0; row < call->gaussians; row++) {
    double ratios[MOST_TERMS];
    find_harmonic_ratios(&call->means, row, camera->position, problem->sh_degree, ratios);
    for (int64_t i = 0; i < 3 * call->coefficients; i++) {
      const double factor = i / 3 < MOST_TERMS ? ratios[i / 3] : 0;
      element_store(&call->grad_sh, row, i, factor * element_load(&call->grad_constant, row, i % 3));
    }
  }
  return J3D_OK;
}

/* Stores the major radius and the tiles of a splat, which may be NULL. */
static void describe_footprint(const j3d_splat_describe_call *call, int64_t row, const OracleShape *shape) {
  double major = 0, tiles = shape != NULL;
  if (shape) {
    const double *conic = shape->conic, determinant = 1 / (conic[0] * conic[2] - conic[1] * conic[1]);
    const double half_trace = (conic[0] + conic[2]) * determinant / 2;
    major =
        fmin(0x1p30, ceil(3 * sqrt(half_trace + sqrt(fmax(0.01, half_trace * half_trace - determinant)))));
  }
  for (int axis = 0; shape && axis < 2; axis++) {
    const double radius = call->major_radii.data ? major : element_load(&call->radii, row, axis);
    const double centre = shape->centre[axis] + 0.5, tile = (double)call->tile_size;
    const double most = (double)ceil_div(axis ? call->height : call->width, call->tile_size);
    tiles *= fmax(0, fmin(ceil((centre + radius) / tile), most) - fmax(floor((centre - radius) / tile), 0));
  }
  element_store(&call->major_radii, row, 0, major);
  element_store(&call->tiles, row, 0, tiles);
}

j3d_status splat_describe_reference(const j3d_run *run) {
  const j3d_splat_describe_call *call = run->call;
  const j3d_splat_desc desc = description_of(run);
  const int64_t scene_views = call->views / max_i64(call->scenes, 1);
  for (int64_t row = 0; row < call->views * call->gaussians; row++) {
    j3d_splat_args args = scene_of(run->call);
    j3d_splat_gradients none = {0};
    narrow(run->call, row / call->gaussians / scene_views, &args, &none);
    const OracleView view = oracle_view(&desc, &args, &none, row / call->gaussians % scene_views);
    OracleSplat splat = {.gaussian = row % call->gaussians};
    const bool is_kept = element_load(&call->radii, row, 0) > 0 && oracle_project(&view, &splat);
    for (int i = 0; i < 2; i++)
      element_store(&call->means2d, row, i, is_kept ? splat.shape.centre[i] + 0.5 : 0);
    for (int i = 0; i < 3; i++)
      element_store(&call->conics, row, i, is_kept ? splat.shape.conic[i] : 0);
    element_store(&call->depths, row, 0, is_kept ? splat.shape.z : 0);
    element_store(&call->drawn_opacities, row, 0, is_kept ? splat.shape.opacity : 0);
    describe_footprint(call, row, is_kept ? &splat.shape : NULL);
  }
  return J3D_OK;
}

j3d_status splat_visible_reference(const j3d_run *run) {
  const j3d_splat_visible_call *call = run->call;
  for (int64_t i = 0; i < call->views * call->gaussians; i++) {
    const j3d_splat_camera *camera = (const j3d_splat_camera *)oracle_row(call->cameras, i / call->gaussians);
    double z = camera->translation[2];
    for (int axis = 0; axis < 3; axis++)
      z += camera->rotation[6 + axis] * element_load(&call->means, i % call->gaussians, axis);
    value_store(J3D_U8, call->visible.data, i, z > call->near_plane && z <= call->far_plane);
  }
  return J3D_OK;
}

/* The sample's matrices were made from this one. */
j3d_status splat_camera_reference(const j3d_run *run) {
  const j3d_splat_camera_call *call = run->call;
  const j3d_splat_camera camera = some_camera((int)call->width, (int)call->height);
  copy_to(&call->camera, &camera);
  element_store(&call->misfit, 0, 0, J3D_SPLAT_MATRICES_FIT);
  return J3D_OK;
}

j3d_status splat_pinholes_reference(const j3d_run *run) {
  const j3d_splat_pinholes_call *call = run->call;
  for (int i = 0; i < call->views; i++)
    *(j3d_splat_camera *)oracle_row(call->cameras, i) = some_camera(64 + i, 48);
  return J3D_OK;
}
