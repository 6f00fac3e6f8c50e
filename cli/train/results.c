/* The files that training writes, and its scores. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/train/run.h"
#include "formats/io/destination.h"
#include "formats/io/outputs.h"
#include "formats/png.h"
#include "formats/scene/writers.h"

/* ---- Checkpoints ---- */

static bool check_checkpoint(const TrainRequest *request) {
  Destination destination;
  bool fine = destination_open(request->checkpoint, &destination);
  const bool has_content = S_ISREG(destination.place.status.st_mode) && destination.place.status.st_size;
  destination_close(&destination);
  if (!fine || !outputs_spare_path(request->checkpoint, "the checkpoint"))
    return false;
  if (!has_content)
    return !request->resumes || FAILED("there is no checkpoint %s to resume from", request->checkpoint);
  File file;
  fine = file_open(request->checkpoint, &file) &&
         (file_starts_with(&file, J3D_CHECKPOINT_MAGIC) ||
          MISUSED("%s is not a checkpoint; choose another file with --checkpoint", request->checkpoint));
  file_close(&file);
  if (fine && !request->resumes)
    note("starting afresh; --resume would go on from %s", request->checkpoint);
  return fine;
}

static bool make_folder(const char *path) {
  struct stat status;
  if (mkdir(path, ACCESSPERMS) != 0 && (stat(path, &status) != 0 || !S_ISDIR(status.st_mode)))
    return FAILED("cannot make the folder %s: %s", path, strerror(errno));
  return eaccess(path, W_OK) == 0 || FAILED("cannot write in %s: %s", path, strerror(errno));
}

bool train_check_outputs(const TrainRequest *request) {
  return check_checkpoint(request) && (!request->renders || make_folder(request->renders));
}

static void print_bytes(FILE *to, const void *content) {
  const File *file = content;
  fwrite(file->bytes, 1, file->length, to);
}

/* If the checkpoint is still an earlier run's, renames it, so that a forgotten --resume loses nothing. */
static bool set_checkpoint_aside(const TrainRun *run) {
  const char *path = run->request.checkpoint;
  char aside[PATH_MAX + sizeof ".old2147483647"];
  struct stat status;
  if (run->request.resumes || run->saved_step || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
    return true;
  snprintf(aside, sizeof aside, "%s.old", path);
  for (int number = 2; lstat(aside, &status) == 0; number++)
    snprintf(aside, sizeof aside, "%s.old%d", path, number);
  if (rename(path, aside) != 0)
    return FAILED("cannot rename %s to %s: %s", path, aside, strerror(errno));
  note("the earlier checkpoint is now %s", aside);
  return true;
}

bool train_save_checkpoint(TrainRun *run) {
  size_t length;
  if (!ok(j3d_trainer_checkpoint_bytes(run->trainer, &length)))
    return false;
  unsigned char *bytes = malloc(length);
  const bool fine =
      (bytes || FAILED("out of memory for %s", run->request.checkpoint)) &&
      ok(j3d_trainer_checkpoint(run->trainer, bytes, length)) && set_checkpoint_aside(run) &&
      outputs_write_at_once(run->request.checkpoint, print_bytes, &(File){.bytes = bytes, .length = length});
  free(bytes);
  if (fine)
    run->saved_step = run->progress.step;
  return fine;
}

/* ---- The photos that were held out ---- */

/* A photo's name as that of a file in one folder. */
static const char *flat_name(const TrainRun *run, int64_t index, char flat[PATH_MAX]) {
  const char *name = run->dataset.shots[index].name;
  snprintf(flat, PATH_MAX, "%s", name + strspn(name, "./"));
  for (char *slash = flat; (slash = strchr(slash, '/'));)
    *slash = '_';
  return flat;
}

static bool find_render_path(const TrainRun *run, int64_t index, char path[PATH_MAX]) {
  char name[PATH_MAX], other[PATH_MAX], number[16] = "";
  flat_name(run, index, name);
  for (int earlier = 0, namesakes = 1; earlier < index; earlier += run->request.hold_out)
    if (strcmp(flat_name(run, earlier, other), name) == 0)
      snprintf(number, sizeof number, "%d", ++namesakes);
  return snprintf(path, PATH_MAX, "%s/%s.render%s.png", run->request.renders, name, number) < PATH_MAX ||
         FAILED("the path of the render of %s is too long", name);
}

/* The photo is on the left, and the render on the right. */
static bool write_comparison(const TrainRun *run, int64_t index, const j3d_photo *photo,
                             const float *render) {
  const int64_t width = photo->width, height = photo->height;
  char path[PATH_MAX];
  if (!find_render_path(run, index, path))
    return false;
  float *planes = calloc(width * height, sizeof(float[2][3]));
  for (int64_t i = 0; planes && i < 3 * width * height; i++) {
    const int64_t channel = i / (width * height);
    const uint8_t *pixel = &photo->pixels[PICTURE_CHANNELS * (i % (width * height))];
    float *left = &planes[i + i / width * width];
    *left = ((float)pixel[channel] + run->request.desc.background[channel] * (float)(255 - pixel[3])) / 255;
    left[width] = render[i];
  }
  const bool fine =
      (planes || FAILED("out of memory")) && png_write_at_once(path, planes, 2 * photo->width, photo->height);
  free(planes);
  return fine;
}

static bool score_photo(TrainRun *run, int64_t index) {
  const j3d_photo photo = photo_at(run, index);
  j3d_train_score score = {.size = sizeof score,
                           .render = calloc((size_t)photo.width * photo.height, sizeof(float[3]))};
  const bool fine = (score.render || FAILED("out of memory")) &&
                    ok(j3d_trainer_evaluate(run->trainer, &photo, &score)) &&
                    (!run->request.renders || write_comparison(run, index, &photo, score.render));
  run->psnr += score.psnr / (double)run->held_out;
  run->ssim += score.ssim / (double)run->held_out;
  free(score.render);
  return fine;
}

/* ---- The rest ---- */

static void print_losses(FILE *to, const void *content) {
  const j3d_train_progress *progress = content;
  fputs("step,loss\n", to);
  for (int32_t step = 0; step < progress->step; step++)
    fprintf(to, "%d,%.6g\n", step + 1, progress->losses[step]);
}

/* In the dataset's own coordinates; for SPZ, turned as `jit3d convert` would turn the PLY. */
static bool write_scene(TrainRun *run) {
  enum { SPZ_VERSION = 3 };
  const char *path = run->request.output;
  SceneFile file = {.axes = run->dataset.is_z_up ? Z_UP_AXES : PLY_AXES};
  const Scene *scene = &file.scene;
  Losses losses = {0};
  memcpy(file.origin, run->photos.origin, sizeof file.origin);
  run->written = run->progress.gaussians;
  bool fine =
      (scene_allocate(&file.scene, run->written, run->request.desc.sh_degree) || FAILED("out of memory")) &&
      ok(j3d_trainer_scene(run->trainer,
                           &(j3d_train_scene){sizeof(j3d_train_scene), scene->means, scene->scales,
                                              scene->quats, scene->opacities, scene->sh}));
  if (fine && has_extension(path, ".spz")) {
    scene_turn(&file, SPZ_AXES);
    fine = spz_write_scene(path, &file, scene->sh_degree, SPZ_VERSION, &run->written, &losses);
  } else if (fine) {
    fine = ply_write_scene(path, &file, scene->sh_degree);
  }
  for (int i = 0; fine && i < losses.count; i++)
    note("%s does not keep %s", path, losses.lines[i]);
  scene_free(&file.scene);
  return fine;
}

bool train_write_results(TrainRun *run) {
  for (int64_t i = 0; i < run->photos.count; i++)
    if (is_held_out(run, i) && !score_photo(run, i))
      return false;
  return (!run->request.losses || file_write(run->request.losses, print_losses, &run->progress)) &&
         write_scene(run);
}
