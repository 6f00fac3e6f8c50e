/* jit3d/train.h */
#include <inttypes.h>

#include "base/digest.h"
#include "train/trainer.h"

enum { MOST_STEPS = 1 << 24, MOST_PHOTOS = 1 << 24 };

static j3d_status check_desc(const j3d_train_desc *desc) {
  REQUIRE((unsigned)desc->strategy <= J3D_TRAIN_MCMC, "`strategy` is %d, which is none of j3d_train_strategy",
          (int)desc->strategy);
  REQUIRE(desc->steps >= 0 && desc->steps <= MOST_STEPS, "`steps` is %d, but must be at most %d", desc->steps,
          MOST_STEPS);
  REQUIRE(desc->sh_degree >= 0 && desc->sh_degree <= 3, "`sh_degree` is %d, but must be from 0 to 3",
          desc->sh_degree);
  REQUIRE(desc->first_sh_degree >= 0 && desc->first_sh_degree <= desc->sh_degree,
          "`first_sh_degree` is %d, but must be from 0 to `sh_degree`", desc->first_sh_degree);
  REQUIRE(desc->max_gaussians >= 0 && desc->max_gaussians <= MOST_GAUSSIANS,
          "`max_gaussians` is %" PRId64 ", but must be at most %d", desc->max_gaussians, MOST_GAUSSIANS);
  for (int channel = 0; channel < 3; channel++)
    REQUIRE(desc->background[channel] >= 0 && desc->background[channel] <= 1,
            "`background` must be from 0 to 1");
  REQUIRE(desc->photos && desc->photo_count > 0 && desc->photo_count <= MOST_PHOTOS,
          "training needs 1 to %d `photos`; `photo_count` is %" PRId64, MOST_PHOTOS, desc->photo_count);
  for (int64_t i = 0; i < desc->photo_count; i++)
    if (check_photo(&desc->photos[i]) != J3D_OK)
      return FAIL_IN(J3D_ERROR_ARGUMENT, "photo %" PRId64, i);
  return J3D_OK;
}

static j3d_status read_scene(const j3d_train_scene *scene, j3d_train_scene *known) {
  TRY(READ_SIZED(j3d_train_scene, known, scene));
  REQUIRE(known->means && known->scales && known->quats && known->opacities && known->sh,
          "an array of `scene` is NULL");
  return J3D_OK;
}

static j3d_status make_plans(j3d_trainer *trainer, const j3d_photo *typical) {
  static const char *const PROBLEMS[][2] = {[STEP_PLAN] = {"train_step", ""},
                                            [DENSIFY_PLAN] = {"densify", ""},
                                            [LOSS_PLAN] = {"image_loss", "backward=1"},
                                            [ADAM_PLAN] = {"adam", ""},
                                            [MCMC_PLAN] = {"gaussians", ""}};
  for (PlanName name = 0; name < (trainer->recipe.relocates ? PLANS : MCMC_PLAN); name++) {
    const int64_t size = name == LOSS_PLAN ? (int64_t)typical->width * typical->height : 1;
    const j3d_operation_plan_desc desc = {.size = sizeof desc,
                                          .operation = PROBLEMS[name][0],
                                          .parameters = PROBLEMS[name][1],
                                          .sizes = {size, size, size}};
    TRY(j3d_operation_plan_create(trainer->context, &desc, &trainer->plans[name]));
  }
  return J3D_OK;
}

/* A few views tell how many pairs the first round needs room for. */
static j3d_status count_first_pairs(j3d_trainer *trainer) {
  enum { SAMPLES = 8 };
  for (int64_t i = 0; i < trainer->view_count; i += ceil_div(trainer->view_count, SAMPLES))
    TRY(render_view(trainer, &trainer->views[i].camera, trainer->views[i].width, trainer->views[i].height));
  return J3D_OK;
}

static j3d_status open_trainer(j3d_trainer *trainer, const j3d_train_desc *desc) {
  trainer->strategy = desc->strategy;
  trainer->recipe = recipe_of(desc);
  trainer->sh_degree = desc->sh_degree;
  trainer->first_sh_degree = desc->first_sh_degree;
  trainer->seed = desc->seed;
  memcpy(trainer->background, desc->background, sizeof trainer->background);
  trainer->views_hash = hash_bytes(0, desc->background, sizeof desc->background);
  if (!(trainer->losses = calloc(trainer->recipe.steps, sizeof *trainer->losses)))
    return OUT_OF_MEMORY();
  TRY(j3d_stream_create(trainer->context, &trainer->stream));
  TRY(j3d_malloc(trainer->context, sizeof(Control), (void **)&trainer->control));
  TRY(make_plans(trainer, desc->photos));
  TRY(take_photos(trainer, desc->photos, desc->photo_count));
  if (desc->checkpoint)
    return start_from_checkpoint(trainer, desc->checkpoint, desc->checkpoint_bytes);
  if (desc->scene) {
    j3d_train_scene scene;
    TRY(read_scene(desc->scene, &scene));
    TRY(start_from_scene(trainer, &scene, desc->point_count));
  } else {
    TRY(start_from_points(trainer, desc->points, desc->colours, desc->point_count));
  }
  return count_first_pairs(trainer);
}

j3d_status j3d_trainer_create(j3d_context *context, const j3d_train_desc *desc, j3d_trainer **trainer) {
  j3d_train_desc known;
  REQUIRE_POINTER(trainer);
  *trainer = NULL;
  REQUIRE_POINTER(context);
  TRY(READ_SIZED(j3d_train_desc, &known, desc));
  TRY(check_desc(&known));
  j3d_trainer *fresh = calloc(1, sizeof *fresh);
  if (!fresh)
    return OUT_OF_MEMORY();
  fresh->context = context;
  const j3d_status status = open_trainer(fresh, &known);
  if (status == J3D_OK)
    *trainer = fresh;
  else
    j3d_trainer_destroy(fresh);
  return status;
}

void j3d_trainer_destroy(j3d_trainer *trainer) {
  if (!trainer)
    return;
  forget_graphs(trainer);
  free_memory(trainer);
  j3d_splat_plan_destroy(trainer->rasterizer);
  for (PlanName name = 0; name < PLANS; name++)
    j3d_operation_plan_destroy(trainer->plans[name]);
  j3d_stream_destroy(trainer->context, trainer->stream);
  free(trainer->losses);
  free(trainer->order);
  free(trainer->views);
  free(trainer);
}

static j3d_status check_trainer(const j3d_trainer *trainer) {
  REQUIRE(trainer, "`trainer` is NULL");
  REQUIRE(!trainer->has_failed, "this trainer has failed; make another from a checkpoint");
  return J3D_OK;
}

j3d_status j3d_trainer_run(j3d_trainer *trainer, int32_t steps) {
  TRY(check_trainer(trainer));
  REQUIRE(steps >= 0, "`steps` is %d", steps);
  const int64_t end = min_i64((int64_t)trainer->step + steps, trainer->recipe.steps);
  j3d_status status = J3D_OK;
  while (status == J3D_OK && trainer->step < end) {
    const int32_t pause = (int32_t)min_i64(round_up(trainer->step + 1, ROUND), end);
    TRY(prepare_steps(trainer, pause)); /* which leaves the trainer sound if it fails */
    status = take_steps(trainer, pause);
    if (status == J3D_OK && trainer->step == pause)
      status = refine(trainer);
  }
  status = status ?: j3d_stream_wait(trainer->context, trainer->stream);
  trainer->has_failed = status != J3D_OK;
  return status;
}

j3d_status j3d_trainer_query(const j3d_trainer *trainer, j3d_train_progress *progress) {
  REQUIRE_POINTER(trainer);
  const j3d_train_progress known = {.step = trainer->step,
                                    .steps = trainer->recipe.steps,
                                    .gaussians = trainer->count,
                                    .sh_degree = active_degree(trainer),
                                    .is_short_of_memory = trainer->is_short_of_memory,
                                    .overflowed_steps = trainer->overflowed_steps,
                                    .losses = trainer->losses};
  return WRITE_SIZED(j3d_train_progress, progress, &known);
}

j3d_status j3d_trainer_evaluate(j3d_trainer *trainer, const j3d_photo *photo, j3d_train_score *score) {
  j3d_train_score known;
  TRY(check_trainer(trainer));
  REQUIRE_POINTER(photo);
  TRY(check_photo(photo));
  TRY(READ_SIZED(j3d_train_score, &known, score));
  TRY(evaluate(trainer, photo, &known));
  return WRITE_SIZED(j3d_train_score, score, &known);
}

j3d_status j3d_trainer_scene(j3d_trainer *trainer, const j3d_train_scene *scene) {
  j3d_train_scene known;
  TRY(check_trainer(trainer));
  TRY(read_scene(scene, &known));
  return export_scene(trainer, &known);
}

j3d_status j3d_trainer_checkpoint_bytes(const j3d_trainer *trainer, size_t *bytes) {
  TRY(check_trainer(trainer));
  REQUIRE_POINTER(bytes);
  *bytes = checkpoint_bytes(trainer);
  return J3D_OK;
}

j3d_status j3d_trainer_checkpoint(j3d_trainer *trainer, void *checkpoint, size_t bytes) {
  TRY(check_trainer(trainer));
  REQUIRE_POINTER(checkpoint);
  REQUIRE(bytes == checkpoint_bytes(trainer), "`bytes` is %zu, but the checkpoint takes %zu", bytes,
          checkpoint_bytes(trainer));
  return checkpoint_write(trainer, checkpoint);
}
