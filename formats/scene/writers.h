/* Writing Gaussian scenes. The numbers go out in the axes that they have: see formats/scene/transform.h. */
#pragma once

#include "formats/scene/scene_file.h"

/* Those that each format's readers assume. */
#define PLY_AXES CAMERA_AXES
#define SPZ_AXES ((Axes){"RUB"})

/* What a written file does not keep, in words. */
typedef struct {
  int count;
  char lines[16][256];
} Losses;

void add_loss(Losses *losses, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Harmonics up to `degree`, which is at most the scene's. The file appears whole or not at all. */
bool ply_write_scene(const char *path, const SceneFile *file, int degree);

/* In version 2, 3 or 4. `written` is how many Gaussians it could hold. */
bool spz_write_scene(const char *path, const SceneFile *file, int degree, int version, int64_t *written,
                     Losses *losses);
