/* The trainer, on photos of a wall with a ramp of colour, from cameras in a row. */
#include <math.h>

#include "base/numbers.h"
#include "reference/scene.h"
#include "tests/support/heap.h"
#include "tests/support/support.h"
#include "train/checkpoint.h"
#include "train/trainer.h"

enum { PHOTOS = 4, GRID = 5, POINTS = GRID * GRID, DISTANCE = 4, FOCAL = 16 };

/* With a gap, the wall ends at x = 0.5, and beyond it the photo is clear. */
static j3d_photo photo_from(float x, int width, int height, bool has_gap) {
  uint8_t *pixels = keep(calloc((size_t)width * height, 4)), *pixel = pixels;
  for (int row = 0; row < height; row++)
    for (int column = 0; column < width; column++, pixel += 4) {
      const double across = x + (column + 0.5 - width / 2.0) * DISTANCE / FOCAL;
      const double down = (row + 0.5 - height / 2.0) * DISTANCE / FOCAL;
      if (!has_gap || across < 0.5)
        memcpy(pixel, (uint8_t[]){(uint8_t)(128 + 35 * across), (uint8_t)(128 + 60 * down), 50, 255}, 4);
    }
  return (j3d_photo){{{1, 0, 0, 0, 1, 0, 0, 0, 1},
                      {-x, 0, DISTANCE},
                      FOCAL,
                      FOCAL,
                      (float)width / 2,
                      (float)height / 2,
                      {x, 0, -DISTANCE},
                      0},
                     width,
                     height,
                     pixels};
}

static j3d_train_desc wall(j3d_train_strategy strategy, int steps, bool has_gap) {
  j3d_photo *photos = keep(calloc(PHOTOS, sizeof *photos));
  float(*points)[3] = keep(calloc(POINTS, sizeof *points)),
  (*colours)[3] = keep(calloc(POINTS, sizeof *colours));
  for (int i = 0; i < PHOTOS; i++)
    photos[i] = photo_from((float)i / 2 - 0.75f, i % 2 ? 16 : 14, i % 2 ? 8 : 12, has_gap);
  for (int i = 0; i < POINTS; i++) {
    const int column = i % GRID - 2, row = i / GRID - 2;
    memcpy(points[i], (float[]){(float)column, 0.7f * (float)row, 0}, sizeof *points);
    colours[i][0] = colours[i][1] = colours[i][2] = 0.5f;
  }
  return (j3d_train_desc){.size = sizeof(j3d_train_desc),
                          .photos = photos,
                          .photo_count = PHOTOS,
                          .points = *points,
                          .colours = *colours,
                          .point_count = POINTS,
                          .strategy = strategy,
                          .steps = steps};
}

static j3d_train_progress progress_of(const j3d_trainer *trainer) {
  j3d_train_progress progress = {.size = sizeof progress};
  OK(j3d_trainer_query(trainer, &progress));
  return progress;
}

static j3d_trainer *trained(const j3d_train_desc *desc, int32_t steps) {
  j3d_trainer *trainer;
  OK(j3d_trainer_create(context, desc, &trainer));
  OK(j3d_trainer_run(trainer, steps));
  return trainer;
}

static double psnr_of(j3d_trainer *trainer, bool has_gap) {
  const j3d_photo unseen = photo_from(0.1f, 15, 11, has_gap);
  j3d_train_score score = {.size = sizeof score};
  OK(j3d_trainer_evaluate(trainer, &unseen, &score));
  cr_log_info("PSNR %.2f, SSIM %.3f, %d Gaussians", score.psnr, score.ssim,
              (int)progress_of(trainer).gaussians);
  return score.psnr;
}

static j3d_train_desc resuming(j3d_train_desc desc, j3d_trainer *trainer) {
  OK(j3d_trainer_checkpoint_bytes(trainer, &desc.checkpoint_bytes));
  void *checkpoint = keep(malloc(desc.checkpoint_bytes));
  OK(j3d_trainer_checkpoint(trainer, checkpoint, desc.checkpoint_bytes));
  desc.checkpoint = checkpoint;
  return desc;
}

ON_GPU_AND_HOST(training, a_scene_grows_fits_and_resumes) {
  j3d_train_desc desc = wall(J3D_TRAIN_QUICK, 200, false);
  desc.max_gaussians = 40;
  j3d_trainer *trainer = trained(&desc, 0), *other;
  cr_assert_lt(psnr_of(trainer, false), 15);
  OK(j3d_trainer_run(trainer, 90));
  const j3d_train_desc saved = resuming(desc, trainer);
  OK(j3d_trainer_run(trainer, INT32_MAX));
  const j3d_train_progress progress = progress_of(trainer);
  cr_assert(progress.step == 200 && progress.gaussians > POINTS && progress.gaussians <= 40 &&
            !progress.overflowed_steps);
  cr_assert_gt(psnr_of(trainer, false), 25);

  /* Sums of atomics may differ in their last bits. */
  other = trained(&saved, 7);
  OK(j3d_trainer_run(other, 8));
  cr_assert_eq(progress_of(other).gaussians, progress.gaussians);
  for (int step = 0; step < 105; step++)
    cr_assert_float_eq(progress_of(other).losses[step], progress.losses[step], 1e-4, "step %d", step);
  j3d_trainer_destroy(other);
  j3d_trainer_destroy(trainer);

  REFUSED_WITH(saved, bad.steps++, j3d_trainer_create(context, &bad, &other), "a run of 200 steps, not 201");
  REFUSED_WITH(saved, bad.seed++, j3d_trainer_create(context, &bad, &other), "the seed 0");
  REFUSED_WITH(saved, bad.photo_count--, j3d_trainer_create(context, &bad, &other), "other photos");
  REFUSED_WITH(saved, bad.background[1] = 0.5f, j3d_trainer_create(context, &bad, &other),
               "another background");
  ((char *)saved.checkpoint)[saved.checkpoint_bytes / 2] ^= 1;
  FAILS(j3d_trainer_create(context, &saved, &other), J3D_ERROR_CONFIG, "damaged");
  ((char *)saved.checkpoint)[strlen(J3D_CHECKPOINT_MAGIC)] = 9;
  FAILS(j3d_trainer_create(context, &saved, &other), J3D_ERROR_CONFIG, "version 9");
}

/* Their spread would be no measure of the wall, and all rates and limits of size follow the extent. */
ON_GPU_AND_HOST(training, cameras_in_one_place_take_the_extent_from_the_points) {
  const j3d_train_desc desc = wall(J3D_TRAIN_QUICK, 10, false);
  for (int i = 0; i < PHOTOS; i++)
    ((j3d_photo *)desc.photos)[i] = photo_from(1e-4f * (float)i, 16, 8, false);
  j3d_trainer *trainer = trained(&desc, 0);
  const j3d_train_desc saved = resuming(desc, trainer);
  j3d_trainer *resumed = trained(&saved, 0);
  cr_assert(trainer->extent > DISTANCE && trainer->extent < 5 && resumed->extent == trainer->extent);
  j3d_trainer_destroy(trainer);
  j3d_trainer_destroy(resumed);
}

Test(training, neither_a_stray_camera_nor_a_long_walk_hides_the_scene_sm_90a) {
  enum { WALK = 1000 };
  open_machine_with("sm_90a", (j3d_context_options){0});
  j3d_train_desc desc = wall(J3D_TRAIN_QUICK, 10, false);
  ((j3d_photo *)desc.photos)[0] = photo_from(5000, 16, 8, false);
  j3d_trainer *trainer = trained(&desc, 0);
  cr_assert_lt(fabs(trainer->extent - 1.1 * 0.5), 1e-6);
  j3d_trainer_destroy(trainer);

  ((j3d_photo *)desc.photos)[1] = photo_from(5001, 16, 8, false); /* two are a second place */
  trainer = trained(&desc, 0);
  cr_assert_gt(trainer->extent, 2500);
  j3d_trainer_destroy(trainer);

  j3d_photo *photos = keep(calloc(WALK, sizeof *photos));
  for (int i = 0; i < WALK; i++)
    photos[i] = photo_from((float)i, 16, 8, false);
  desc.photos = photos;
  desc.photo_count = WALK;
  trainer = trained(&desc, 0);
  cr_assert(trainer->extent > 100 * DISTANCE && near_plane(trainer) == 0.5f);
  j3d_trainer_destroy(trainer);
}

/* Leaves room for all but the fullest view. No scene this small would overflow by itself. */
static void starve_of_pairs(j3d_trainer *trainer) {
  trainer->pair_capacity = trainer->most_pairs - 1;
  trainer->most_pairs = 0;
  forget_graphs(trainer);
}

/* One photo has more bins than the others, so steps that fit are queued both before it and after it. */
static void expect_no_trace_of_overflow(const char *machine, j3d_train_strategy strategy) {
  const int steps = 2 * PHOTOS;
  open_machine_with(machine, (j3d_context_options){.deterministic = true});
  const j3d_train_desc desc = wall(strategy, 200, false);
  ((j3d_photo *)desc.photos)[1] = photo_from(0, 80, 8, true);
  j3d_trainer *roomy = trained(&desc, steps), *starved = trained(&desc, 0);
  starve_of_pairs(starved);
  OK(j3d_trainer_run(starved, steps));
  cr_assert(progress_of(roomy).overflowed_steps == 0 && progress_of(starved).overflowed_steps == 1);

  const j3d_train_desc expected = resuming(desc, roomy), found = resuming(desc, starved);
  const size_t start = sizeof(CheckpointHeader), checksum = sizeof(uint64_t);
  cr_assert_eq(found.checkpoint_bytes, expected.checkpoint_bytes);
  cr_assert_arr_eq((const char *)found.checkpoint + start, (const char *)expected.checkpoint + start,
                   expected.checkpoint_bytes - start - checksum);
  j3d_trainer_destroy(roomy);
  j3d_trainer_destroy(starved);
}

Test(training, an_overflow_leaves_no_trace_gpu) { expect_no_trace_of_overflow("gpu", J3D_TRAIN_QUICK); }
Test(training, an_overflow_leaves_no_trace_sm_90a) { expect_no_trace_of_overflow("sm_90a", J3D_TRAIN_QUICK); }

Test(training, the_default_run_follows_the_number_of_photos) {
  const int32_t cases[][2] = {{1, 3000}, {84, 5040}, {400, 24000}, {1 << 24, 30000}};
  for (int i = 0; i < COUNT_OF(cases); i++)
    cr_assert_eq(recipe_of(&(j3d_train_desc){.photo_count = cases[i][0]}).steps, cases[i][1]);
}

Test(training, only_the_default_recipe_lets_its_rates_settle) {
  const Recipe quick = recipe_of(&(j3d_train_desc){.steps = 1000}),
               classic = recipe_of(&(j3d_train_desc){.strategy = J3D_TRAIN_CLASSIC});
  cr_assert_eq(recipe_rate(&quick, QUATS, 600), quick.rates[QUATS]);
  cr_assert_float_eq(recipe_rate(&quick, QUATS, 1000) / quick.rates[QUATS], 0.1, 1e-9);
  cr_assert_eq(recipe_rate(&classic, QUATS, classic.steps), classic.rates[QUATS]);
}

ON_GPU_AND_HOST(training, bad_input_is_refused) {
  const j3d_train_desc desc = wall(J3D_TRAIN_QUICK, 10, false);
  j3d_trainer *trainer;
  REFUSED_WITH(desc, bad.sh_degree = 4, j3d_trainer_create(context, &bad, &trainer), "`sh_degree` is 4");
  REFUSED_WITH(desc, bad.photo_count = 0, j3d_trainer_create(context, &bad, &trainer), "`photo_count` is 0");
  REFUSED_WITH(desc, bad.points = NULL, j3d_trainer_create(context, &bad, &trainer),
               "needs a checkpoint, or `points`");
  ((j3d_photo *)desc.photos)[2].camera.cx = NAN;
  REFUSED(j3d_trainer_create(context, &desc, &trainer), "photo 2");
  cr_assert_null(trainer);
}

ON_GPU_AND_HOST(training, a_loss_that_is_not_finite_is_an_error) {
  const j3d_train_desc desc = wall(J3D_TRAIN_QUICK, 10, false);
  ((float *)desc.colours)[(size_t)3 * (POINTS / 2)] = 1e30f;
  j3d_trainer *trainer = trained(&desc, 0);
  FAILS(j3d_trainer_run(trainer, 2), J3D_ERROR_DATA, "the loss of step 0 is not finite");
  REFUSED(j3d_trainer_checkpoint_bytes(trainer, &(size_t){0}), "has failed");
  j3d_trainer_destroy(trainer);
}

/* ---- Only in `make test-all`: these take hundreds of steps, or other kernels ---- */

/* Over a white background, the part that is clear must have stayed empty. */
static void expect_fit(j3d_train_strategy strategy, int steps, int sh_degree) {
  j3d_train_desc desc = wall(strategy, steps, true);
  desc.sh_degree = sh_degree;
  desc.max_gaussians = 60;
  /* It prunes what is large beside the extent, which only positions give. */
  for (int i = 0; strategy == J3D_TRAIN_CLASSIC && i < PHOTOS / 2; i++)
    ((j3d_photo *)desc.photos)[i].camera.position[0] = -30;
  desc.background[0] = desc.background[1] = desc.background[2] = 1;
  j3d_trainer *trainer = trained(&desc, steps);
  const j3d_train_progress progress = progress_of(trainer);
  cr_assert(progress.gaussians > POINTS && progress.sh_degree == sh_degree);
  cr_assert_gt(psnr_of(trainer, true), 20);
  j3d_trainer_destroy(trainer);
}

ON_GPU_AND_HOST(long_training, a_scene_is_taken_up_as_it_was_left) {
  j3d_train_desc desc = wall(J3D_TRAIN_QUICK, 30, false);
  desc.sh_degree = desc.first_sh_degree = 1;
  j3d_trainer *first = trained(&desc, 30);
  Scene scene;
  cr_assert(scene_allocate(&scene, POINTS, desc.sh_degree));
  desc.scene = &(j3d_train_scene){sizeof *desc.scene, scene.means,     scene.scales,
                                  scene.quats,        scene.opacities, scene.sh};
  OK(j3d_trainer_scene(first, desc.scene));
  cr_assert_neq(scene.sh[scene_sh_floats(&scene) - 1], 0);
  j3d_trainer *second = trained(&desc, 0);
  cr_assert_float_eq(psnr_of(second, false), psnr_of(first, false), 1e-3);
  j3d_trainer_destroy(first);
  j3d_trainer_destroy(second);
  REFUSED_WITH(desc, bad.first_sh_degree = 2, j3d_trainer_create(context, &bad, &first),
               "`first_sh_degree` is 2");
  scene_free(&scene);
}

ON_GPU_AND_HOST(long_training, quick) { expect_fit(J3D_TRAIN_QUICK, 400, 3); }
ON_GPU_AND_HOST(long_training, classic) { expect_fit(J3D_TRAIN_CLASSIC, 3300, 0); }
ON_GPU_AND_HOST(long_training, mcmc) { expect_fit(J3D_TRAIN_MCMC, 900, 0); }

/* MCMC also has dense Adam, penalties and noise, which move a scene that has no gradient. */
Test(long_training, an_overflow_leaves_no_trace_in_mcmc) {
  expect_no_trace_of_overflow("sm_90a", J3D_TRAIN_MCMC);
}

/* The first failure, for a larger image, sends the photos to the host. Then each allocation of a refining
 * step fails. */
Test(long_training, short_memory_stops_the_growth) {
  open_machine_with("sm_90a", (j3d_context_options){0});
  const j3d_train_desc desc = wall(J3D_TRAIN_QUICK, 200, false);
  const j3d_photo larger = photo_from(0, 20, 12, false);
  j3d_trainer *trainer = trained(&desc, 99);
  const j3d_train_desc saved = resuming(desc, trainer);
  j3d_trainer_destroy(trainer);
  int shortages = 0;
  for (int number = 1, failures = 1; failures; number++) {
    trainer = trained(&saved, 0);
    j3d_train_score score = {.size = sizeof score};
    OK(j3d_trainer_evaluate(trainer, desc.photos, &score));
    heap_start((HeapFault){BY_JIT3D, 1, false});
    j3d_status status = j3d_trainer_evaluate(trainer, &larger, &score);
    heap_stop();
    OK(status);
    heap_start((HeapFault){BY_JIT3D, number, false});
    status = j3d_trainer_run(trainer, 1);
    failures = heap.failures;
    heap_stop();
    cr_assert(status == J3D_OK || status == J3D_ERROR_MEMORY, "%s", j3d_last_error());
    if (status == J3D_OK && progress_of(trainer).is_short_of_memory) {
      shortages++;
      OK(j3d_trainer_run(trainer, 1));
      cr_assert(progress_of(trainer).gaussians == POINTS && progress_of(trainer).losses[100] < 0.1);
    }
    j3d_trainer_destroy(trainer);
  }
  cr_assert_gt(shortages, 10);
}

Test(long_training, no_room_for_the_pairs_leaves_the_trainer_sound) {
  open_machine("sm_90a");
  const j3d_train_desc desc = wall(J3D_TRAIN_QUICK, 10, false);
  j3d_trainer *trainer = trained(&desc, 2);
  trainer->most_pairs = 2 * trainer->pair_capacity;
  heap_start((HeapFault){BY_JIT3D, 1, true});
  const j3d_status status = j3d_trainer_run(trainer, 1);
  heap_stop();
  cr_assert_eq(status, J3D_ERROR_MEMORY);
  const j3d_train_desc saved = resuming(desc, trainer);
  j3d_trainer_destroy(trainer);
  trainer = trained(&saved, 1);
  cr_assert_eq(progress_of(trainer).step, 3);
  j3d_trainer_destroy(trainer);
}
