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

/* 1.1 times the greatest distance of a camera from their centroid. */
static double extent_of(const j3d_photo *photos, int64_t count) {
  double centre[3] = {0}, farthest = 0;
  for (int64_t i = 0; i < count; i++)
    for (int axis = 0; axis < 3; axis++)
      centre[axis] += photos[i].camera.position[axis] - (double)photos[0].camera.position[axis];
  for (int axis = 0; axis < 3; axis++)
    centre[axis] = photos[0].camera.position[axis] + centre[axis] / (double)count;
  for (int64_t i = 0; i < count; i++) {
    const float *at = photos[i].camera.position;
    farthest = fmax(farthest, hypot(hypot(at[0] - centre[0], at[1] - centre[1]), at[2] - centre[2]));
  }
  return 1.1 * farthest;
}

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
  trainer->extent = extent_of(photos, count);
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
