/* The points that a rig of cameras lifts its pixels to, and the cells that they fall in. */
#pragma once

#include <stdint.h>

enum { RIG_CAMERAS = 6 };

typedef struct {
  double fx, fy, cx, cy;
  double to_vehicle[3][4];
} RigCamera;

/* Feature maps of `height` x `width` over images that were scaled and then cropped to 704 x 256. */
typedef struct {
  RigCamera cameras[RIG_CAMERAS];
  double scale, crop_x, crop_y;
  int depths, height, width;
  double depth_step; /* from 1 m */
  float lower[3], step[3];
  int extent[3]; /* cells along x, y and z */
} Frustum;

static inline int64_t frustum_points(const Frustum *frustum) {
  return (int64_t)RIG_CAMERAS * frustum->depths * frustum->height * frustum->width;
}

/* A made-up ring of slightly tilted cameras with about `points` points and never more, but at least one a
 * camera. Its proportions and its grid follow the size, from BEVDet's at 250,000 to BEVFusion's at 2 million.
 */
Frustum frustum_generate(uint64_t seed, int64_t points);

/* A new [cameras][depths][height][width][3] array, or NULL. */
float *frustum_positions(const Frustum *frustum);

/* A new array of each point's cell in the order [z][x][y], or -1; or NULL. */
int32_t *frustum_cells(const Frustum *frustum);
