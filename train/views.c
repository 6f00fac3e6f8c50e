/* The photos that are trained on, and their order. */

#include "base/digest.h"
#include "train/trainer.h"

enum { MOST_SIDE = 32768, MOST_PIXELS = 1 << 28, PIXEL_BYTES = 4 };

static int64_t pixels_of(const j3d_photo *photo) { return (int64_t)photo->width * photo->height; }

j3d_status check_photo(const j3d_photo *photo) {
  REQUIRE(photo->pixels, "the photo's `pixels` is NULL");
  REQUIRE(photo->width > 0 && photo->height > 0 && photo->width <= MOST_SIDE && photo->height <= MOST_SIDE &&
              pixels_of(photo) <= MOST_PIXELS,
          "the photo is %d x %d, but must have 1 to %d pixels a side, and at most %d in all", photo->width,
          photo->height, MOST_SIDE, MOST_PIXELS);
  float numbers[J3D_SPLAT_CAMERA_FLOATS];
  memcpy(numbers, &photo->camera, sizeof numbers);
  for (int i = 0; i < COUNT_OF(numbers); i++)
    REQUIRE(isfinite(numbers[i]), "the photo's camera is not finite");
  REQUIRE(photo->camera.fx != 0 && photo->camera.fy != 0, "the photo's camera has a focal length of 0");
  return J3D_OK;
}

static bool is_opaque(const j3d_photo *photo) {
  uint8_t alpha = 255;
  for (int64_t i = 0; i < pixels_of(photo); i++)
    alpha &= photo->pixels[PIXEL_BYTES * i + 3];
  return alpha == 255;
}

/* ---- The size of the scene ---- */

static double distance_of(const j3d_photo *photo, const double to[3]) {
  const float *at = photo->camera.position;
  return hypot(hypot(at[0] - to[0], at[1] - to[1]), at[2] - to[2]);
}

/* 1.1 times the greatest distance of a camera from their centroid. A camera that was posed far from all the
 * others is left out, since every length would follow it. */
static double extent_of(const j3d_photo *photos, int count, double *scratch, double centre[3]) {
  enum { STRAY = 10 }; /* times the distance from the middle within which three in four lie */
  double middle[3], farthest = 0;
  for (int axis = 0; axis < 3; axis++) {
    for (int i = 0; i < count; i++)
      scratch[i] = photos[i].camera.position[axis];
    centre[axis] = middle[axis] = median(scratch, count);
  }
  for (int i = 0; i < count; i++)
    scratch[i] = distance_of(&photos[i], middle);
  qsort(scratch, count, sizeof *scratch, lesser_first);
  const double reach = STRAY * scratch[count - 1 - count / 4];
  int within = 0;
  for (int i = 0; i < count; i++)
    if (distance_of(&photos[i], middle) <= reach) {
      within++;
      for (int axis = 0; axis < 3; axis++)
        centre[axis] += (photos[i].camera.position[axis] - centre[axis]) / within;
    }
  for (int i = 0; i < count; i++)
    if (distance_of(&photos[i], middle) <= reach)
      farthest = fmax(farthest, distance_of(&photos[i], centre));
  return 1.1 * farthest;
}

/* The median distance from one photo to the next. */
static double stride_of(const j3d_photo *photos, int count, double *scratch) {
  for (int i = 0; i < count; i++) {
    const float *next = photos[(i + 1) % count].camera.position;
    scratch[i] = distance_of(&photos[i], (double[]){next[0], next[1], next[2]});
  }
  return median(scratch, count);
}

static j3d_status measure_cameras(j3d_trainer *trainer, const j3d_photo *photos, int count) {
  double *scratch = calloc(count, sizeof *scratch);
  if (!scratch)
    return OUT_OF_MEMORY();
  trainer->extent = extent_of(photos, count, scratch, trainer->centre);
  trainer->stride = stride_of(photos, count, scratch);
  free(scratch);
  return J3D_OK;
}

/* A walk down a street sees things at far less than a hundredth of its length. */
float near_plane(const j3d_trainer *trainer) {
  return (float)fmin(fmax(trainer->stride / 2, 1e-4 * trainer->extent), 0.01 * trainer->extent);
}

/* ---- The photos ---- */

static j3d_status store_pixels(j3d_trainer *trainer, const j3d_photo *photos, size_t bytes) {
  j3d_status status = j3d_malloc(trainer->context, bytes, &trainer->photos.data);
  trainer->are_photos_on_host = status == J3D_ERROR_MEMORY;
  if (trainer->are_photos_on_host)
    status = j3d_malloc_mapped(trainer->context, bytes, &trainer->photos.data);
  TRY(status);
  trainer->photos.bytes = bytes;
  for (int64_t i = 0; i < trainer->view_count; i++) {
    char *to = (char *)trainer->photos.data + PIXEL_BYTES * trainer->views[i].start;
    if (trainer->are_photos_on_host)
      memcpy(to, photos[i].pixels, PIXEL_BYTES * pixels_of(&photos[i]));
    else
      TRY(j3d_upload(trainer->context, to, photos[i].pixels, PIXEL_BYTES * pixels_of(&photos[i]),
                     trainer->stream));
  }
  return J3D_OK;
}

j3d_status take_photos(j3d_trainer *trainer, const j3d_photo *photos, int64_t count) {
  trainer->views = calloc(count, sizeof *trainer->views);
  trainer->order = calloc(count, sizeof *trainer->order);
  if (!trainer->views || !trainer->order)
    return OUT_OF_MEMORY();
  trainer->view_count = count;
  trainer->epoch = -1;
  TRY(measure_cameras(trainer, photos, (int)count));
  int64_t start = 0;
  for (int64_t i = 0; i < count; i++) {
    const j3d_photo *photo = &photos[i];
    int64_t first = 0;
    while (photos[first].width != photo->width || photos[first].height != photo->height)
      first++;
    trainer->views[i] =
        (TrainingView){photo->camera, photo->width, photo->height, start, is_opaque(photo), first, NULL};
    /* Not of the pixels, which another JPEG library may round otherwise. */
    trainer->views_hash = hash_bytes(trainer->views_hash, photo, offsetof(j3d_photo, pixels));
    start += pixels_of(photo);
    if (first == i)
      TRY(reserve_images(trainer, photo->width, photo->height));
  }
  return store_pixels(trainer, photos, PIXEL_BYTES * start);
}

/* Each pass takes every view once. */
TrainingView *view_of_step(j3d_trainer *trainer, int32_t step) {
  if (trainer->epoch != step / trainer->view_count) {
    trainer->epoch = step / trainer->view_count;
    Random random = random_for(trainer, FOR_ORDER, trainer->epoch);
    for (int i = 0; i < trainer->view_count; i++) {
      const int other = random_below(&random, i + 1);
      trainer->order[i] = trainer->order[other];
      trainer->order[other] = i;
    }
  }
  return &trainer->views[trainer->order[step % trainer->view_count]];
}
