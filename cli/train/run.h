/* One run of `jit3d train`. */
#pragma once

#include <limits.h>

#include "cli/session.h"
#include "formats/photos/photos.h"

typedef struct {
  const char *dataset, *images, *output, *renders, *losses; /* the second and the last two are optional */
  char checkpoint[PATH_MAX];
  bool resumes, wants_last_checkpoint;
  int32_t downscale, hold_out;
  j3d_train_desc desc; /* without its data */
} TrainRequest;

typedef struct {
  Session *session;
  TrainRequest request;
  Dataset dataset;
  Photos photos;
  j3d_trainer *trainer;
  j3d_train_progress progress;
  int32_t first_step, saved_step; /* the second is 0 without a checkpoint */
  double seconds;                 /* that the steps took */
  int64_t held_out, written;
  double psnr, ssim;
} TrainRun;

static inline bool is_held_out(const TrainRun *run, int64_t photo) {
  return run->request.hold_out && photo % run->request.hold_out == 0;
}

static inline j3d_photo photo_at(const TrainRun *run, int64_t index) {
  const Photo *photo = &run->photos.at[index];
  return (j3d_photo){photo->camera, photo->picture.width, photo->picture.height, photo->picture.pixels};
}

/* ---- start.c: from the dataset's points, or from the checkpoint ---- */

bool train_start(TrainRun *run);

/* ---- results.c ---- */

/* Before training, checks that the checkpoint and the renders can be written and would replace nothing else.
 */
bool train_check_outputs(const TrainRequest *request);
bool train_save_checkpoint(TrainRun *run);
/* Scores the photos that were held out, and writes the renders, the losses and the scene. */
bool train_write_results(TrainRun *run);
