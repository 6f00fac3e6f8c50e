/* Gaussians in host memory, and generated scenes. */
#pragma once

#include <stdbool.h>

#include <jit3d/splat.h>

static inline j3d_tensor floats_at(const void *data, int64_t rows, int64_t cols) {
  return (j3d_tensor){.data = (void *)data, .dtype = J3D_F32, .rows = rows, .cols = cols};
}

/* Dense arrays, activated, as j3d_splat_args takes them. `sh` has (sh_degree + 1)^2 coefficients. */
typedef struct {
  int64_t count;
  int sh_degree;
  float *means, *scales, *quats, *opacities, *sh;
} Scene;

/* In a row of `sh`. */
static inline int scene_sh_floats(const Scene *scene) {
  return 3 * (scene->sh_degree + 1) * (scene->sh_degree + 1);
}

/* The inputs of one view, in host memory. They point into the scene and at the camera. */
j3d_splat_args scene_args(const Scene *scene, const j3d_splat_camera *camera, int width, int height);

/* The arrays are zeroed. Free the scene whatever these two return. */
bool scene_allocate(Scene *scene, int64_t count, int sh_degree);

/* Coloured objects on a floor, inside [-1, 1]^3 with y down, with the flat and mostly opaque Gaussians of a
 * trained scene. The more there are, the smaller. */
bool scene_generate(Scene *scene, uint64_t seed, int64_t count, int sh_degree);

void scene_free(Scene *scene);

/* A camera that looks down on the bulk of the scene from the front, and leaves its far outliers out. */
j3d_splat_camera scene_frame(const Scene *scene, int width, int height);
