/* jit3d train: from posed photos to a Gaussian scene. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <string.h>

#include "cli/train/run.h"
#include "cli/verbs.h"
#include "formats/io/interrupt.h"
#include "formats/io/outputs.h"

/* ---- The request ---- */

static const char *const STRATEGIES[] = {
    [J3D_TRAIN_QUICK] = "quick", [J3D_TRAIN_CLASSIC] = "classic", [J3D_TRAIN_MCMC] = "mcmc"};

static bool read_strategy(const char *name, j3d_train_strategy *strategy) {
  for (int i = 0; name && i < COUNT_OF(STRATEGIES); i++)
    if (strcmp(name, STRATEGIES[i]) == 0) {
      *strategy = i;
      return true;
    }
  return !name || MISUSED("--strategy is '%s', but must be quick, classic or mcmc", name);
}

static bool bounded_option(const Arguments *arguments, const char *name, int32_t least, int32_t most,
                           int32_t *value) {
  return integer_option(arguments, name, least, 1, value) &&
         (*value <= most || MISUSED("%s is %d, but must be at most %d", name, *value, most));
}

static bool read_recipe(const Arguments *arguments, j3d_train_desc *desc) {
  int32_t max_gaussians = 0;
  *desc = (j3d_train_desc){.size = sizeof *desc, .sh_degree = 3};
  const bool fine = read_strategy(option(arguments, "--strategy"), &desc->strategy) &&
                    bounded_option(arguments, "--steps", 1, 1 << 24, &desc->steps) &&
                    bounded_option(arguments, "--degree", 0, 3, &desc->sh_degree) &&
                    bounded_option(arguments, "--max-gaussians", 1, 1 << 28, &max_gaussians) &&
                    integer_option(arguments, "--seed", 0, 1, &desc->seed) &&
                    background_option(arguments, desc->background);
  desc->max_gaussians = max_gaussians;
  return fine;
}

static bool read_request(const Arguments *arguments, TrainRequest *request) {
  const char *checkpoint = option(arguments, "--checkpoint");
  *request = (TrainRequest){.dataset = arguments->positional[0],
                            .images = option(arguments, "--images"),
                            .renders = option(arguments, "--renders"),
                            .losses = option(arguments, "--losses"),
                            .resumes = option(arguments, "--resume"),
                            .wants_last_checkpoint = checkpoint,
                            .downscale = 1,
                            .hold_out = 8};
  if (!required_option(arguments, "-o", &request->output))
    return false;
  const char *output = request->output;
  if ((!has_extension(output, ".ply") && !has_extension(output, ".spz")) ||
      has_extension(output, ".compressed.ply"))
    return MISUSED("train writes standard .ply and .spz; name %s so", output);
  if (snprintf(request->checkpoint, PATH_MAX, checkpoint ? "%s" : "%s.checkpoint",
               checkpoint ? checkpoint : output) >= PATH_MAX)
    return MISUSED("the checkpoint's path is too long");
  return integer_option(arguments, "--downscale", 1, 1, &request->downscale) &&
         integer_option(arguments, "--hold-out", 0, 1, &request->hold_out) &&
         (request->hold_out || !request->renders || MISUSED("--renders needs photos that are held out")) &&
         read_recipe(arguments, &request->desc);
}

/* ---- Training ---- */

static double recent_loss(const j3d_train_progress *progress) {
  const int32_t count = (int32_t)min_i64(progress->step, 100);
  double sum = 0;
  for (int32_t i = 1; i <= count; i++)
    sum += progress->losses[progress->step - i];
  return sum / count;
}

static void show_state(const j3d_train_progress *progress, double seconds_a_step) {
  const int64_t left = llround(seconds_a_step * (progress->steps - progress->step));
  char line[128];
  snprintf(line, sizeof line, "loss %.4f, %" PRId64 " Gaussians, %" PRId64 ":%02" PRId64 " left",
           recent_loss(progress), progress->gaussians, left / 60, left % 60);
  show_lasting_progress(line, progress->step, progress->steps);
}

/* The library saves only a trainer that is still sound, such as one that found no room for its next step. */
static bool fail_in_training(TrainRun *run) {
  char reason[1024];
  snprintf(reason, sizeof reason, "%s", j3d_last_error());
  if (j3d_trainer_query(run->trainer, &run->progress) == J3D_OK && run->progress.step > run->saved_step)
    train_save_checkpoint(run);
  return run->saved_step ? FAILED("%s; %s holds step %d", reason, run->request.checkpoint, run->saved_step)
                         : FAILED("%s", reason);
}

/* A call lasts about a quarter of a second, so that Ctrl-C is soon heeded. */
static bool take_all_steps(TrainRun *run) {
  const double call_seconds = 0.25, checkpoint_us = 300e6;
  j3d_train_progress *progress = &run->progress;
  double seconds_a_step = 0, next_checkpoint_us = now_us() + checkpoint_us;
  bool was_short_of_memory = false;
  for (int32_t steps = 1; progress->step < progress->steps && !was_interrupted();) {
    const double start_us = now_us();
    if (j3d_trainer_run(run->trainer, steps) != J3D_OK || j3d_trainer_query(run->trainer, progress) != J3D_OK)
      return fail_in_training(run);
    const double seconds = (now_us() - start_us) / 1e6;
    run->seconds += seconds;
    seconds_a_step += (seconds_a_step ? 0.25 : 1) * (seconds / steps - seconds_a_step);
    steps = (int32_t)fmin(fmax(steps * call_seconds / seconds, 1), 4.0 * steps);
    show_state(progress, seconds_a_step);
    if (progress->is_short_of_memory && !was_short_of_memory)
      note("memory is short, so the scene stops growing at %" PRId64 " Gaussians", progress->gaussians);
    was_short_of_memory = progress->is_short_of_memory;
    if (now_us() >= next_checkpoint_us) {
      if (!train_save_checkpoint(run))
        note("%s; training goes on", failure_message());
      next_checkpoint_us = now_us() + checkpoint_us;
    }
  }
  return true;
}

static bool train(TrainRun *run) {
  interrupts_catch();
  signal(SIGPIPE, SIG_IGN); /* Ctrl-C also ends a `tee` that reads the notes */
  note("%s on %" PRId64 " photos, with %" PRId64 " Gaussians at step %d",
       run->request.resumes ? "resuming" : "training", run->photos.count - run->held_out,
       run->progress.gaussians, run->first_step);
  return take_all_steps(run);
}

/* ---- The report ---- */

static void report_json(const TrainRun *run) {
  json_open(NULL, '{');
  session_describe(run->session);
  json_text("output", run->request.output);
  json_text("strategy", STRATEGIES[run->request.desc.strategy]);
  json_int("first_step", run->first_step);
  json_int("steps", run->progress.steps);
  json_int("overflowed_steps", run->progress.overflowed_steps);
  json_int("gaussians", run->written);
  json_bool("short_of_memory", run->progress.is_short_of_memory);
  json_int("photos", run->photos.count);
  json_int("held_out", run->held_out);
  json_number("seconds", run->seconds);
  json_number("loss", recent_loss(&run->progress));
  json_number("psnr", run->held_out ? run->psnr : NAN);
  json_number("ssim", run->held_out ? run->ssim : NAN);
  json_close('}');
}

static void report_text(const TrainRun *run) {
  printf("%s: %" PRId64 " Gaussians, after %d steps in %.1f s; ", run->request.output, run->written,
         run->progress.steps - run->first_step, run->seconds);
  session_print_counts(run->session);
  if (run->held_out)
    printf("PSNR %.2f dB and SSIM %.4f, on the %" PRId64 " of %" PRId64 " photos that were held out\n",
           run->psnr, run->ssim, run->held_out, run->photos.count);
}

/* ---- The end ---- */

static bool deliver(TrainRun *run) {
  if (was_interrupted() || !train_write_results(run))
    return false;
  show_progress(NULL, 0, 0);
  (run->session->json ? report_json : report_text)(run);
  return json_was_printed() && outputs_commit();
}

/* The outputs are committed while the trainer lives, so that a run is not lost with them. A checkpoint that
 * was asked for comes first, since a pipe may wait for ever, but its failure does not cost the scene. */
static bool finish(TrainRun *run) {
  const TrainRequest *request = &run->request;
  const bool is_saved = request->wants_last_checkpoint && train_save_checkpoint(run);
  char reason[1024];
  snprintf(reason, sizeof reason, "%s", failure_message());
  if (deliver(run))
    return is_saved || !request->wants_last_checkpoint ||
           FAILED("%s is written, but no checkpoint: %s", request->output, reason);
  snprintf(reason, sizeof reason, "%s", was_interrupted() ? "interrupted" : failure_message());
  if (is_saved || train_save_checkpoint(run))
    note("stopped after step %d; the same command with --resume goes on from %s", run->saved_step,
         request->checkpoint);
  else
    note("%s", failure_message());
  return FAILED("%s", reason);
}

static bool verb_train(Session *session, const Arguments *arguments) {
  TrainRun run = {.session = session};
  const TrainRequest *request = &run.request;
  const bool fine = read_request(arguments, &run.request) &&
                    dataset_read(request->dataset, request->images, &run.dataset) &&
                    train_check_outputs(request) &&
                    photos_load(&run.dataset, request->downscale, &run.photos) && train_start(&run) &&
                    train(&run) && finish(&run);
  j3d_trainer_destroy(run.trainer);
  photos_free(&run.photos);
  dataset_free(&run.dataset);
  return fine;
}

const Verb VERB_TRAIN = {
    .name = "train",
    .run = verb_train,
    .need = NEEDS_DEVICE,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target= --strategy= --steps= --max-gaussians= --degree= --seed= --images= --downscale= "
               "--hold-out= "
               "--background= --checkpoint= --resume --renders= --losses=> -o=>",
    .usage = " DATASET [--strategy quick|classic|mcmc] [--steps N] [--max-gaussians N] [--degree D]\n"
             "             [--seed N] [--images FOLDER] [--downscale N] [--hold-out N] [--background R,G,B]\n"
             "             [--checkpoint FILE] [--resume] [--renders FOLDER] [--losses FILE.csv]\n"
             "             -o SCENE.ply|SCENE.spz",
    .summary = "a Gaussian scene from photos that COLMAP or nerfstudio has posed",
};
