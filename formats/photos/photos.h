/* A dataset's photos in memory, each as a pinhole camera would have taken it. */
#pragma once

#include "formats/photos/dataset.h"

typedef struct {
  Picture picture;
  j3d_splat_camera camera;
} Photo;

typedef struct {
  Photo *at; /* one for each shot */
  int64_t count;
  double origin[3]; /* what was taken off the positions of a distant scene, so that f32 holds them; else 0 */
} Photos;

/* Decodes them on every core, divides their sides by `downscale`, and undistorts them. Of several failures it
 * reports the first by name. Free the photos whatever this returns. */
bool photos_load(const Dataset *dataset, int downscale, Photos *photos);
void photos_free(Photos *photos);
