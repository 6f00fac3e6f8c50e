/* OpenCV's lens models, and resampling a photo as a pinhole camera would have taken it. */
#pragma once

#include "formats/photos/picture.h"

typedef struct {
  double width, height;  /* of the picture that was calibrated */
  double fx, fy, cx, cy; /* in its pixels; the first one's centre is (0.5, 0.5) */
  double radial[6], tangential[2];
  bool is_fisheye; /* the first four of `radial` then bend the angle from the axis */
} Lens;

/* Whether its numbers are finite, and its size and focal lengths positive. */
bool lens_is_sound(const Lens *lens);

/* The same lens for a resized picture. */
Lens lens_resized(const Lens *lens, int32_t width, int32_t height);

/* Where the ray through (x, y, 1) lands, in pixels. */
void lens_project(const Lens *lens, double x, double y, double pixel[2]);

/* Both replace the picture. A new pixel of this one is the mean of the area that it covers. */
bool picture_shrink(Picture *picture, int32_t width, int32_t height);

/* `lens` is of the picture's size, and becomes a pinhole. Its view narrows until no pixel is left blank. */
bool picture_undistort(Picture *picture, Lens *lens);
