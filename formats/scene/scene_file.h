/* Trained Gaussian scenes in files. docs/formats.md lists the formats. */
#pragma once

#include "formats/io/file.h"
#include "formats/scene/axes.h"
#include "formats/scene/harmonics.h"
#include "reference/scene.h"

typedef struct {
  Scene scene;       /* the owner frees it, even after a failure */
  double origin[3];  /* what was taken off the means of a distant scene, so that f32 holds them; else 0 */
  Axes axes;         /* as the format or the file says */
  bool antialiased;  /* the file says that it was trained so */
  bool is_linear;    /* its colours blend as linear light, and not as sRGB */
  char skipped[160]; /* a list of what else the file holds, or "" */
} SceneFile;

/* The format is told by the content, or failing that by the name. Quaternions come out normalised. Memory is
 * taken in proportion to the file's length, whatever it claims. */
bool scene_file_parse(const File *file, SceneFile *result);
bool scene_file_read(const char *path, SceneFile *result);

/* Whether it is meant as a scene, where it might also be a point cloud or an array. */
bool scene_file_is_recognised(const File *file);

/* The three channels of a Gaussian's kth coefficient. */
static inline float *scene_file_harmonic(const SceneFile *file, int64_t row, int64_t k) {
  return &file->scene.sh[row * scene_sh_floats(&file->scene) + 3 * k];
}
