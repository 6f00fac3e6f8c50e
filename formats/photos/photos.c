#include "formats/photos/photos.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/cores.h"

/* ---- One photo ---- */

/* Resizing may round each side by a pixel. */
static bool has_shape(const Lens *lens, double across, double down) {
  return fabs(across / lens->width - down / lens->height) <= 1 / lens->width + 1 / lens->height;
}

static bool find_lens(const Shot *shot, const Picture *picture, Lens *lens) {
  const double width = picture->width, height = picture->height;
  *lens = shot->lens;
  if (shot->has_no_size) {
    *lens = lens_resized(lens, picture->width, picture->height);
    lens->fy = lens->fx;
    return true;
  }
  return has_shape(lens, width, height) ||
         FAILED("it is %d x %d, which is not the shape of its camera's %g x %g%s", picture->width,
                picture->height, lens->width, lens->height,
                has_shape(lens, picture->height, picture->width)
                    ? "; it or the posed copy was turned, as some tools do by EXIF's rotation"
                    : "");
}

static j3d_splat_camera camera_of(const Shot *shot, const Lens *lens, const double origin[3]) {
  j3d_splat_camera camera = {
      .fx = (float)lens->fx, .fy = (float)lens->fy, .cx = (float)lens->cx, .cy = (float)lens->cy};
  for (int row = 0; row < 3; row++) {
    double translation = 0;
    for (int axis = 0; axis < 3; axis++) {
      camera.rotation[3 * row + axis] = (float)shot->rotation.at[row][axis];
      translation -= shot->rotation.at[row][axis] * (shot->position[axis] - origin[axis]);
    }
    camera.translation[row] = (float)translation;
    camera.position[row] = (float)(shot->position[row] - origin[row]);
  }
  return camera;
}

static int32_t divided(int32_t side, int divisor) {
  return (int32_t)max_i64(((int64_t)side + divisor / 2) / divisor, 1);
}

static bool straighten(const Shot *shot, int downscale, const double origin[3], Photo *photo) {
  Picture *picture = &photo->picture;
  Lens lens;
  if (!find_lens(shot, picture, &lens) ||
      !picture_shrink(picture, divided(picture->width, downscale), divided(picture->height, downscale)))
    return false;
  lens = lens_resized(&lens, picture->width, picture->height);
  if (!picture_undistort(picture, &lens))
    return false;
  photo->camera = camera_of(shot, &lens, origin);
  return true;
}

/* ---- All of them ---- */

typedef struct {
  const Dataset *dataset;
  int downscale;
  Photos *photos;
  pthread_mutex_t lock; /* of the rest */
  int64_t next, first_failed;
  char *failure;
} Loading;

static bool load_one(const Loading *loading, int64_t index) {
  const Shot *shot = &loading->dataset->shots[index];
  Photo *photo = &loading->photos->at[index];
  char *path = path_in(loading->dataset->folder, shot->name);
  File file = {0};
  const bool fine = (path || FAILED("out of memory")) && file_open(path, &file) &&
                    picture_parse(&file, &photo->picture) &&
                    (straighten(shot, loading->downscale, loading->photos->origin, photo) ||
                     FAILED("%s: %s", path, failure_message()));
  file_close(&file);
  free(path);
  return fine;
}

static void *load_some(void *state) {
  Loading *loading = state;
  pthread_mutex_lock(&loading->lock);
  while (loading->next < loading->first_failed) {
    const int64_t index = loading->next++;
    show_progress("photos", (int)index, (int)loading->photos->count);
    pthread_mutex_unlock(&loading->lock);
    const bool fine = load_one(loading, index);
    pthread_mutex_lock(&loading->lock);
    if (!fine && index < loading->first_failed) {
      loading->first_failed = index;
      free(loading->failure);
      loading->failure = strdup(failure_message());
    }
  }
  pthread_mutex_unlock(&loading->lock);
  return NULL;
}

/* The first position, if that is eight times farther from zero than from any other. There f32's spacing nears
 * the last steps of the means. */
static void find_origin(const Dataset *dataset, double origin[3]) {
  const double *first = dataset->shots[0].position;
  double distance = 0, spread = 0;
  for (int axis = 0; axis < 3; axis++) {
    distance = fmax(distance, fabs(first[axis]));
    for (int64_t i = 0; i < dataset->shot_count; i++)
      spread = fmax(spread, fabs(dataset->shots[i].position[axis] - first[axis]));
  }
  for (int axis = 0; axis < 3; axis++)
    origin[axis] = distance > 8 * (spread ? spread : 1) ? first[axis] : 0;
}

bool photos_load(const Dataset *dataset, int downscale, Photos *photos) {
  enum { MOST_THREADS = 32 };
  *photos = (Photos){.at = calloc(dataset->shot_count, sizeof(Photo))};
  if (!photos->at)
    return FAILED("out of memory");
  photos->count = dataset->shot_count;
  find_origin(dataset, photos->origin);
  Loading loading = {dataset, downscale, photos, PTHREAD_MUTEX_INITIALIZER, .first_failed = photos->count};
  pthread_t others[MOST_THREADS];
  int started = 0;
  while (started + 1 < min_i64(usable_cores(), MOST_THREADS) &&
         pthread_create(&others[started], NULL, load_some, &loading) == 0)
    started++;
  load_some(&loading);
  while (started)
    pthread_join(others[--started], NULL);
  const bool fine = loading.first_failed == photos->count ||
                    FAILED("%s", loading.failure ? loading.failure : "out of memory");
  free(loading.failure);
  return fine;
}

void photos_free(Photos *photos) {
  for (int64_t i = 0; i < photos->count; i++)
    free(photos->at[i].picture.pixels);
  free(photos->at);
  *photos = (Photos){0};
}
