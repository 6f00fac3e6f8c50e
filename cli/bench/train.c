/* The benchmark of a whole step of training. The photo is a scene's own render, and the trainer starts from a
 * tinted copy of the scene, so the loss must fall while the work of a step stays much the same. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/bench/bench.h"
#include "cli/jobs/splat_job.h"

enum { DEGREE = 3, BATCHES = 7, BATCH_STEPS = 10, EMULATED_STEPS = 2 };

typedef struct {
  Scene scene;
  View view;
  uint8_t *pixels;
  j3d_trainer *trainer;
  int32_t batch_steps;
} TrainBench;

void bench_train_name(const Bench *bench, char *name, size_t capacity) {
  if (bench->folder)
    snprintf(name, capacity, "train/grid%d/step", bench->workload->copies);
  else
    snprintf(name, capacity, "train/objects%" PRId64 "k/step", bench_generated_gaussians(bench) / 1000);
}

static bool take_photo(Session *session, TrainBench *train) {
  const int64_t pixels = (int64_t)train->view.width * train->view.height;
  SplatJob job;
  float *planes = NULL;
  const bool fine = splat_job_upload(&job, session, &train->scene, &train->view, J3D_SPLAT_GSPLAT) &&
                    splat_job_start(&job, session) &&
                    session_fetch(session, &job.args.image, (void **)&planes) &&
                    ((train->pixels = malloc(4 * pixels)) || FAILED("out of memory"));
  for (int64_t i = 0; fine && i < 4 * pixels; i++)
    train->pixels[i] = i % 4 == 3 ? 255 : (uint8_t)lrintf(255 * fminf(planes[i % 4 * pixels + i / 4], 1));
  free(planes);
  splat_job_end(&job, session);
  session_free_memory(session);
  return fine;
}

static void tint(const Scene *scene) {
  for (int64_t row = 0; row < scene->count; row++) {
    float *constant = &scene->sh[row * scene_sh_floats(scene)];
    constant[0] += 0.5f;
    constant[2] -= 0.5f;
  }
}

/* The default strategy, whose first refining comes long after the steps that are timed. */
static bool start_trainer(Session *session, TrainBench *train) {
  const Scene *scene = &train->scene;
  const j3d_photo photo = {train->view.camera, train->view.width, train->view.height, train->pixels};
  const j3d_train_scene start = {sizeof start, scene->means,     scene->scales,
                                 scene->quats, scene->opacities, scene->sh};
  const j3d_train_desc desc = {.size = sizeof desc,
                               .photos = &photo,
                               .photo_count = 1,
                               .scene = &start,
                               .point_count = scene->count,
                               .sh_degree = DEGREE,
                               .first_sh_degree = DEGREE};
  tint(scene);
  return ok(j3d_trainer_create(session->context, &desc, &train->trainer));
}

static j3d_status run_batch(void *state) {
  const TrainBench *train = state;
  return j3d_trainer_run(train->trainer, train->batch_steps);
}

static bool time_steps(const Bench *bench, TrainBench *train) {
  double microseconds;
  j3d_train_progress progress = {.size = sizeof progress};
  train->batch_steps = session_is_emulated(bench->session) ? EMULATED_STEPS : BATCH_STEPS;
  if (!ok(run_batch(train)) ||
      !bench_wall_time(bench->session, (Work){run_batch, train, NULL}, BATCHES, 1, true, &microseconds) ||
      !ok(j3d_trainer_query(train->trainer, &progress)))
    return false;
  const float first = progress.losses[0], last = progress.losses[progress.step - 1];
  bench_open_line(bench, &(Measurement){microseconds / train->batch_steps, .is_wrong = last >= first});
  json_int("gaussians", progress.gaussians);
  json_number("first_loss", first);
  json_number("last_loss", last);
  bench_close_line(bench);
  return last < first || FAILED("the loss did not fall");
}

bool bench_train(const Bench *bench, const char *path) {
  TrainBench train = {0};
  const bool fine = bench_read_scene(bench, path, &train.scene, &train.view) &&
                    take_photo(bench->session, &train) && start_trainer(bench->session, &train) &&
                    time_steps(bench, &train);
  j3d_trainer_destroy(train.trainer);
  free(train.pixels);
  scene_free(&train.scene);
  return fine;
}
