#include "reference/scene.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

bool scene_allocate(Scene *scene, int64_t count, int sh_degree) {
  const size_t rows = count + 1, coefficients = (size_t)(sh_degree + 1) * (sh_degree + 1);
  *scene = (Scene){.count = count,
                   .sh_degree = sh_degree,
                   .means = calloc(rows, sizeof(float[3])),
                   .scales = calloc(rows, sizeof(float[3])),
                   .quats = calloc(rows, sizeof(float[4])),
                   .opacities = calloc(rows, sizeof(float)),
                   .sh = calloc(rows, coefficients * sizeof(float[3]))};
  return scene->means && scene->scales && scene->quats && scene->opacities && scene->sh;
}

void scene_free(Scene *scene) {
  free(scene->means);
  free(scene->scales);
  free(scene->quats);
  free(scene->opacities);
  free(scene->sh);
  *scene = (Scene){0};
}

j3d_splat_args scene_args(const Scene *scene, const j3d_splat_camera *camera, int width, int height) {
  return (j3d_splat_args){.size = sizeof(j3d_splat_args),
                          .means = floats_at(scene->means, scene->count, 3),
                          .scales = floats_at(scene->scales, scene->count, 3),
                          .quats = floats_at(scene->quats, scene->count, 4),
                          .opacities = floats_at(scene->opacities, scene->count, 1),
                          .sh = floats_at(scene->sh, scene->count, scene_sh_floats(scene)),
                          .cameras = floats_at(camera, 1, J3D_SPLAT_CAMERA_FLOATS),
                          .width = width,
                          .height = height};
}

/* The range of all but the outer 2% at either end, from a sample. */
static void bulk_along(const Scene *scene, int axis, double *middle, double *half_extent) {
  enum { MOST_SAMPLES = 4096 };
  double samples[MOST_SAMPLES];
  int count = 0;
  for (int64_t i = 0; i < scene->count; i += scene->count / MOST_SAMPLES + 1)
    if (isfinite(scene->means[3 * i + axis]))
      samples[count++] = scene->means[3 * i + axis];
  qsort(samples, count, sizeof *samples, lesser_first);
  const double low = count ? samples[count / 50] : 0, high = count ? samples[count - 1 - count / 50] : 0;
  *middle = (low + high) / 2;
  *half_extent = (high - low) / 2;
}

j3d_splat_camera scene_frame(const Scene *scene, int width, int height) {
  double middle[3], half[3];
  for (int axis = 0; axis < 3; axis++)
    bulk_along(scene, axis, &middle[axis], &half[axis]);
  if (half[0] + half[1] + half[2] == 0)
    half[0] = half[1] = half[2] = 1;

  /* The second term keeps a tiny scene beyond the near plane. */
  const double radius = sqrt(half[0] * half[0] + half[1] * half[1] + half[2] * half[2]);
  const double distance = fmax(2.5 * radius, radius + 0.5), pitch = M_PI / 6;
  const double rotation[3][3] = {{1, 0, 0}, {0, cos(pitch), -sin(pitch)}, {0, sin(pitch), cos(pitch)}};
  j3d_splat_camera camera = {.cx = (float)width / 2, .cy = (float)height / 2};
  for (int i = 0; i < 3; i++) {
    double translation = i == 2 ? distance : 0;
    for (int j = 0; j < 3; j++) {
      camera.rotation[3 * i + j] = (float)rotation[i][j];
      translation -= rotation[i][j] * middle[j];
    }
    camera.translation[i] = (float)translation;
    camera.position[i] = (float)(middle[i] - distance * rotation[2][i]);
  }

  /* The longest lens that has every corner of the bulk's box in view. */
  double focal = INFINITY;
  for (int corner = 0; corner < 8; corner++) {
    double point[3] = {0, 0, distance};
    for (int i = 0; i < 3; i++)
      for (int j = 0; j < 3; j++)
        point[i] += rotation[i][j] * (corner >> j & 1 ? half[j] : -half[j]);
    focal = fmin(focal, point[2] * fmin(camera.cx / fabs(point[0]), camera.cy / fabs(point[1])));
  }
  camera.fx = camera.fy = (float)(0.95 * focal);
  return camera;
}
