/* Making the trainer. */
#include <math.h>
#include <stdlib.h>

#include "cli/train/run.h"
#include "reference/random.h"

enum { LEAST_POINTS = 4, SCATTERED_POINTS = 100000 };

/* Each lies on the ray through a random pixel, in its colour, within twice the cameras' spread. */
static void scatter_points(const j3d_train_desc *desc, float *points, float *colours) {
  double spread = 0;
  for (int64_t i = 0; i < desc->photo_count; i++) {
    const float *at = desc->photos[i].camera.position, *first = desc->photos[0].camera.position;
    spread = fmax(spread, hypotf(hypotf(at[0] - first[0], at[1] - first[1]), at[2] - first[2]));
  }
  if (spread < 1e-4) /* what rounding leaves of cameras in one place */
    spread = 1;
  Random random = {(uint64_t)desc->seed};
  for (int64_t i = 0; i < desc->point_count; i++) {
    const j3d_photo *photo = &desc->photos[i % desc->photo_count];
    const j3d_splat_camera *camera = &photo->camera;
    const int64_t x = (int64_t)random_between(&random, 0, photo->width);
    const int64_t y = (int64_t)random_between(&random, 0, photo->height);
    const double depth = spread * 0.25 * pow(8, random_unit(&random));
    const double across = ((double)x + 0.5 - camera->cx) / camera->fx,
                 down = ((double)y + 0.5 - camera->cy) / camera->fy;
    for (int axis = 0; axis < 3; axis++) {
      const float *column = &camera->rotation[axis];
      points[3 * i + axis] =
          (float)(camera->position[axis] + depth * (column[0] * across + column[3] * down + column[6]));
      colours[3 * i + axis] = (float)photo->pixels[PICTURE_CHANNELS * (y * photo->width + x) + axis] / 255;
    }
  }
}

static void copy_points(const TrainRun *run, float *points, float *colours) {
  for (int64_t i = 0; i < 3 * run->dataset.point_count; i++) {
    const SparsePoint *point = &run->dataset.points[i / 3];
    points[i] = (float)(point->position[i % 3] - run->photos.origin[i % 3]);
    colours[i] = point->colour[i % 3];
  }
}

static bool start_afresh(TrainRun *run, j3d_train_desc desc) {
  const bool has_points = run->dataset.point_count >= LEAST_POINTS;
  desc.point_count = has_points ? run->dataset.point_count : SCATTERED_POINTS;
  float *points = calloc(desc.point_count, sizeof(float[6]));
  if (!points)
    return FAILED("out of memory");
  float *colours = points + 3 * desc.point_count;
  if (has_points) {
    copy_points(run, points, colours);
  } else {
    note("%s has no sparse points, so training starts from random ones", run->request.dataset);
    scatter_points(&desc, points, colours);
  }
  desc.points = points;
  desc.colours = colours;
  const bool fine = ok(j3d_trainer_create(run->session->context, &desc, &run->trainer));
  free(points);
  return fine;
}

static bool resume(TrainRun *run, j3d_train_desc desc) {
  File file;
  bool fine = file_open(run->request.checkpoint, &file);
  desc.checkpoint = file.bytes;
  desc.checkpoint_bytes = file.length;
  fine = fine && (j3d_trainer_create(run->session->context, &desc, &run->trainer) == J3D_OK ||
                  FAILED("cannot resume from %s: %s", file.name, j3d_last_error()));
  file_close(&file);
  return fine;
}

bool train_start(TrainRun *run) {
  j3d_train_desc desc = run->request.desc;
  j3d_photo *photos = calloc(run->photos.count, sizeof *photos);
  if (!photos)
    return FAILED("out of memory");
  desc.photos = photos;
  desc.photo_count = 0;
  for (int64_t i = 0; i < run->photos.count; i++)
    if (!is_held_out(run, i))
      photos[desc.photo_count++] = photo_at(run, i);
  run->held_out = run->photos.count - desc.photo_count;
  run->progress.size = sizeof run->progress;
  const bool fine = (desc.photo_count || FAILED("every photo is held out; give --hold-out 0")) &&
                    (run->request.resumes ? resume : start_afresh)(run, desc) &&
                    ok(j3d_trainer_query(run->trainer, &run->progress));
  free(photos);
  run->first_step = run->saved_step = run->progress.step;
  return fine;
}
