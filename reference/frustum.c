#include "reference/frustum.h"

#include <math.h>
#include <stdlib.h>

#include "reference/random.h"

enum { IMAGE_WIDTH = 704, IMAGE_HEIGHT = 256 };

/* ---- A made-up rig ---- */

/* The camera looks along its z, with y down. The vehicle has z up. */
static RigCamera random_camera(Random *random, int place) {
  const double yaw = 2 * M_PI * place / RIG_CAMERAS + random_between(random, -0.1, 0.1);
  const double pitch = random_between(random, -0.02, 0.02), roll = random_between(random, -0.02, 0.02);
  const double ahead[3] = {cos(yaw) * cos(pitch), sin(yaw) * cos(pitch), sin(pitch)};
  const double right[3] = {sin(yaw), -cos(yaw), 0};
  const double down[3] = {cos(yaw) * sin(pitch), sin(yaw) * sin(pitch), -cos(pitch)};
  const double position[3] = {1 + 0.7 * cos(yaw), 0.5 * sin(yaw), 1.5};
  const double focal_length = random_between(random, 1200, 1300);
  RigCamera camera = {.fx = focal_length, .fy = focal_length, .cx = 810, .cy = 490};
  for (int axis = 0; axis < 3; axis++) {
    camera.to_vehicle[axis][0] = cos(roll) * right[axis] + sin(roll) * down[axis];
    camera.to_vehicle[axis][1] = cos(roll) * down[axis] - sin(roll) * right[axis];
    camera.to_vehicle[axis][2] = ahead[axis];
    camera.to_vehicle[axis][3] = position[axis];
  }
  return camera;
}

static int at_least_one(double count) { return (int)fmax(count, 1); }

Frustum frustum_generate(uint64_t seed, int64_t points) {
  enum { DET_DEPTHS = 59, DET_HEIGHT = 16, DET_WIDTH = 44, DET_CELLS = 128 };
  const double camera_points = (double)points / RIG_CAMERAS;
  const double zoom = cbrt(camera_points / (DET_DEPTHS * DET_HEIGHT * DET_WIDTH)); /* 2 for BEVFusion */
  Frustum frustum = {.scale = 0.44, .crop_y = 140};
  frustum.height = at_least_one(round(DET_HEIGHT * zoom));
  frustum.width = at_least_one(fmin(round(DET_WIDTH * zoom), camera_points));
  frustum.depths = at_least_one(camera_points / frustum.height / frustum.width);
  frustum.depth_step = (double)DET_DEPTHS / frustum.depths;

  const int side = at_least_one(round(DET_CELLS * pow(zoom, 1.5)));
  const double reach = 51.2, ceiling = 3 + 7 * fmin(fmax(zoom - 1, 0), 1), ground = -fmax(ceiling, 5);
  for (int axis = 0; axis < 3; axis++) {
    frustum.extent[axis] = axis < 2 ? side : 1;
    frustum.lower[axis] = (float)(axis < 2 ? -reach : ground);
    frustum.step[axis] = (float)(axis < 2 ? 2 * reach / side : ceiling - ground);
  }
  Random random = {seed};
  for (int place = 0; place < RIG_CAMERAS; place++)
    frustum.cameras[place] = random_camera(&random, place);
  return frustum;
}

/* ---- Points ---- */

/* The first and last of a feature map's `count` pixels lie on the image's. */
static double image_pixel(int index, int count, int image_count) {
  return count > 1 ? (image_count - 1.0) * index / (count - 1) : 0;
}

/* The transform is in f32, as in the models: one point of the nuScenes rig is within a rounding of the edge.
 */
static void lift(const Frustum *frustum, const RigCamera *camera, int bin, int row, int column,
                 float *position) {
  const double u = (image_pixel(column, frustum->width, IMAGE_WIDTH) + frustum->crop_x) / frustum->scale;
  const double v = (image_pixel(row, frustum->height, IMAGE_HEIGHT) + frustum->crop_y) / frustum->scale;
  const double depth = 1 + bin * frustum->depth_step;
  const float x = (float)(depth * (u - camera->cx) / camera->fx),
              y = (float)(depth * (v - camera->cy) / camera->fy), z = (float)depth;
  for (int axis = 0; axis < 3; axis++) {
    const double *along = camera->to_vehicle[axis];
    position[axis] = (float)along[0] * x + (float)along[1] * y + (float)along[2] * z + (float)along[3];
  }
}

float *frustum_positions(const Frustum *frustum) {
  float *positions = calloc(frustum_points(frustum), 3 * sizeof *positions), *next = positions;
  for (int camera = 0; positions && camera < RIG_CAMERAS; camera++)
    for (int bin = 0; bin < frustum->depths; bin++)
      for (int row = 0; row < frustum->height; row++)
        for (int column = 0; column < frustum->width; column++, next += 3)
          lift(frustum, &frustum->cameras[camera], bin, row, column, next);
  return positions;
}

static int32_t cell_of(const Frustum *frustum, const float *position) {
  int32_t at[3];
  for (int axis = 0; axis < 3; axis++) {
    const float steps = (position[axis] - frustum->lower[axis]) / frustum->step[axis];
    if (!(steps > -1 && steps < (double)frustum->extent[axis]))
      return -1;
    at[axis] = (int32_t)steps;
  }
  return (at[2] * frustum->extent[0] + at[0]) * frustum->extent[1] + at[1];
}

int32_t *frustum_cells(const Frustum *frustum) {
  const int64_t points = frustum_points(frustum);
  float *positions = frustum_positions(frustum);
  int32_t *cells = positions ? calloc(points, sizeof *cells) : NULL;
  for (int64_t point = 0; cells && point < points; point++)
    cells[point] = cell_of(frustum, positions + 3 * point);
  free(positions);
  return cells;
}
