/* Looking at the scene between steps. */
#include "train/trainer.h"

j3d_status render_view(j3d_trainer *trainer, const j3d_splat_camera *camera, int32_t width, int32_t height) {
  Settings settings = {.camera = *camera};
  memcpy(settings.background, trainer->background, sizeof settings.background);
  TRY(reserve_images(trainer, width, height));
  TRY(j3d_upload(trainer->context, &trainer->control->settings, &settings, sizeof settings, trainer->stream));
  TRY(queue_activation(trainer));
  for (j3d_splat_pairs pairs = {.overflowed = 1}; pairs.overflowed;) {
    TRY(reserve_rasterizer(trainer));
    const j3d_splat_args args = rasterizer_args(trainer, width, height);
    TRY(j3d_splat_forward(trainer->rasterizer, &args, trainer->stream));
    TRY(j3d_download(trainer->context, &pairs, args.pairs, sizeof pairs, trainer->stream));
    TRY(expect_pairs(trainer, pairs.needed));
  }
  return J3D_OK;
}

/* ---- Scores ---- */

/* `scratch` has four bytes a pixel. */
static j3d_status upload_target(const j3d_trainer *trainer, const j3d_photo *photo, uint8_t *scratch) {
  const size_t bytes = (size_t)4 * photo->width * photo->height;
  for (size_t pixel = 0; pixel < bytes; pixel += 4)
    for (int channel = 0; channel < 3; channel++) {
      const float behind = trainer->background[channel] * (float)(255 - photo->pixels[pixel + 3]);
      scratch[pixel + channel] = (uint8_t)min_i64(photo->pixels[pixel + channel] + lrintf(behind), 255);
    }
  return j3d_upload(trainer->context, trainer->target.data, scratch, bytes, trainer->stream);
}

static j3d_status clamp_image(const j3d_trainer *trainer, float *image, size_t values) {
  TRY(j3d_download(trainer->context, image, trainer->image.data, values * sizeof *image, trainer->stream));
  for (size_t i = 0; i < values; i++)
    image[i] = fminf(fmaxf(image[i], 0), 1);
  return j3d_upload(trainer->context, trainer->image.data, image, values * sizeof *image, trainer->stream);
}

static j3d_status compare(const j3d_trainer *trainer, const j3d_photo *photo, j3d_train_score *score) {
  float ssim, mse;
  j3d_image_loss_call call = loss_call(trainer, photo->width, photo->height);
  call.ssim = f32_at(&trainer->control->ssim, 1, 1);
  call.mse = f32_at(&trainer->control->mse, 1, 1);
  TRY(j3d_op_run(trainer->plans[LOSS_PLAN], &call.head, trainer->stream));
  TRY(j3d_download(trainer->context, &ssim, call.ssim.data, sizeof ssim, trainer->stream));
  TRY(j3d_download(trainer->context, &mse, call.mse.data, sizeof mse, trainer->stream));
  score->psnr = -10 * log10((double)mse);
  score->ssim = ssim;
  return J3D_OK;
}

j3d_status evaluate(j3d_trainer *trainer, const j3d_photo *photo, j3d_train_score *score) {
  const size_t values = (size_t)3 * photo->width * photo->height;
  TRY(render_view(trainer, &photo->camera, photo->width, photo->height));
  float *scratch = calloc(values, sizeof *scratch);
  if (!scratch)
    return OUT_OF_MEMORY();
  const j3d_status status = upload_target(trainer, photo, (uint8_t *)scratch)
                                ?: clamp_image(trainer, score->render ? score->render : scratch, values);
  free(scratch);
  return status ?: compare(trainer, photo, score);
}

/* ---- The scene ---- */

static j3d_status download_part(const j3d_trainer *trainer, Part part, j3d_buffer from, float *to) {
  return j3d_download(trainer->context, to, from.data, part_bytes(trainer, part, trainer->count),
                      trainer->stream);
}

/* The constant coefficients pass through `scales`. The others arrive packed, and spread out from the last
 * row. */
static j3d_status download_harmonics(const j3d_trainer *trainer, const j3d_train_scene *scene) {
  const int64_t rest = part_width(trainer->sh_degree, SH_REST);
  TRY(download_part(trainer, SH_CONSTANT, trainer->sets[PARAMETERS][SH_CONSTANT], scene->scales));
  TRY(download_part(trainer, SH_REST, trainer->sets[PARAMETERS][SH_REST], scene->sh));
  for (int64_t row = trainer->count - 1; row >= 0; row--) {
    float *to = &scene->sh[row * (3 + rest)];
    memmove(to + 3, &scene->sh[row * rest], rest * sizeof *to);
    memcpy(to, &scene->scales[3 * row], sizeof(float[3]));
  }
  return J3D_OK;
}

j3d_status export_scene(j3d_trainer *trainer, const j3d_train_scene *scene) {
  TRY(queue_activation(trainer));
  TRY(download_harmonics(trainer, scene));
  TRY(download_part(trainer, MEANS, trainer->sets[PARAMETERS][MEANS], scene->means));
  TRY(download_part(trainer, LOG_SCALES, trainer->scales, scene->scales));
  TRY(download_part(trainer, LOGIT_OPACITIES, trainer->opacities, scene->opacities));
  TRY(download_part(trainer, QUATS, trainer->sets[PARAMETERS][QUATS], scene->quats));
  for (float *quat = scene->quats; quat < scene->quats + 4 * trainer->count; quat += 4) {
    const float length = fmaxf(hypotf(hypotf(quat[0], quat[1]), hypotf(quat[2], quat[3])), 1e-30f);
    for (int i = 0; i < 4; i++)
      quat[i] /= length;
  }
  return J3D_OK;
}
