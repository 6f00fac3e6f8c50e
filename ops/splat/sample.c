/* Tuning the rasterizer: on the user's scene, or on a generated one of a fitting size. */
#include <math.h>
#include <stdlib.h>

#include "ops/splat/splat.h"
#include "reference/scene.h"

j3d_status splat_size_of_data(const void *problem, const j3d_tuning_data *data, int64_t *size) {
  enum { MAX_EXTENT = 32768 };
  (void)problem;
  *size = data->means.rows;
  if (!*size)
    return FAIL(J3D_ERROR_UNSUPPORTED, "the data has no Gaussians");
  TRY(tensor_check("means", &data->means, J3D_F32, *size, 3));
  TRY(tensor_check("scales", &data->scales, J3D_F32, *size, 3));
  TRY(tensor_check("quats", &data->quats, J3D_F32, *size, 4));
  TRY(tensor_check("opacities", &data->opacities, J3D_F32, *size, 1));
  if (tensor_is_given(&data->sh))
    TRY(tensor_check("sh", &data->sh, J3D_F32, *size, ANY_EXTENT));
  if (!tensor_is_given(&data->camera))
    return J3D_OK;
  REQUIRE(data->width >= 1 && data->width <= MAX_EXTENT && data->height >= 1 && data->height <= MAX_EXTENT,
          "the image is %d x %d, but `width` and `height` must be from 1 to %d", data->width, data->height,
          MAX_EXTENT);
  return tensor_check("camera", &data->camera, J3D_F32, 1, J3D_SPLAT_CAMERA_FLOATS);
}

static j3d_status frame_scene(const j3d_tensor *means, int width, int height, float *camera) {
  Scene scene = {.count = means->rows, .means = calloc(means->rows, 3 * sizeof(float))};
  if (!scene.means)
    return OUT_OF_MEMORY();
  for (int64_t row = 0; row < means->rows; row++)
    memcpy(scene.means + 3 * row, (const float *)means->data + row * tensor_stride(means), 3 * sizeof(float));
  const j3d_splat_camera framing = scene_frame(&scene, width, height);
  memcpy(camera, &framing, sizeof framing);
  free(scene.means);
  return J3D_OK;
}

/* Its pairs are left to be counted. */
static j3d_status take_scene(Trial *trial, const j3d_tuning_data *data, int width, int height) {
  j3d_tensor camera = data->camera;
  if (!tensor_is_given(&camera)) {
    camera = floats_at(trial->spare, 1, J3D_SPLAT_CAMERA_FLOATS);
    TRY(frame_scene(&data->means, width, height, trial->spare));
  }
  TRY(trial_set_tensor(trial, "cameras", &camera));
  TRY(trial_set_tensor(trial, "means", &data->means));
  TRY(trial_set_tensor(trial, "scales", &data->scales));
  TRY(trial_set_tensor(trial, "quats", &data->quats));
  TRY(trial_set_tensor(trial, "opacities", &data->opacities));
  return trial_set_tensor(trial, "sh",
                          tensor_is_given(&data->sh) ? &data->sh : &(j3d_tensor){.dtype = J3D_F32});
}

/* Full HD for a scene of a real size, and less for few Gaussians or many colours. */
j3d_status splat_shape_sample(Trial *trial, const Sample *sample) {
  enum { LEAST_HEIGHT = 16 };
  const j3d_tuning_data *data = sample->data;
  const bool has_camera = data && tensor_is_given(&data->camera);
  const int64_t colours = splat_colours((const j3d_splat_problem *)sample->problem->values),
                pixels = min_i64(8 * sample->size, 1920L * 1080 * 16 / max_i64(colours, 16));
  const int height = has_camera ? data->height : (int)fmax(sqrt((double)pixels * 9 / 16), LEAST_HEIGHT),
            width = has_camera ? data->width : height * 16 / 9;
  TRY(trial_set_integer(trial, "width", width));
  TRY(trial_set_integer(trial, "height", height));
  return data ? take_scene(trial, data, width, height)
              : trial_set_integer(trial, "pair_capacity", 4 * sample->size + 2 * pixels + 4096);
}

void splat_tolerance(const j3d_run *run, const j3d_tensor *output, Tolerance *tolerance) {
  if (((const j3d_splat_problem *)run->problem)->fast && output->dtype == J3D_F32)
    tolerance->relative_l2 = 5e-3;
}
