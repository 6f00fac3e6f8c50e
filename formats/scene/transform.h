/* Moving a whole scene, so that it looks the same from a camera that moves with it. */
#pragma once

#include "formats/scene/scene_file.h"

typedef struct {
  double at[3][3]; /* by rows */
} Matrix;

/* x becomes linear x + offset. */
typedef struct {
  Matrix linear;
  double offset[3];
} Affine;

extern const Affine AFFINE_IDENTITY;

/* The quaternion has w first, and any length. Zero gives the identity. */
Matrix matrix_of_quat(const double quat[4]);

Affine affine_after(const Affine *second, const Affine *first);

/* The map may mirror, stretch and shear. Harmonics follow its orthogonal part, and the offset goes into the
 * origin. Fails without a message, and changes nothing, if the map is singular. */
bool scene_transform(SceneFile *file, const Affine *map);

/* The same scene in other axes. */
void scene_turn(SceneFile *file, Axes axes);
