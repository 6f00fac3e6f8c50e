/* Which way a scene's axes point. */
#pragma once

#include <stdbool.h>

/* For each of x, y and z, a letter of Right or Left, Down or Up, and Forward or Back. */
typedef struct {
  char letters[4];
} Axes;

/* Those of a camera, and of a scene as it is trained. */
#define CAMERA_AXES ((Axes){"RDF"})

/* Those of nerfstudio and Blender. */
#define Z_UP_AXES ((Axes){"RFU"})

/* Right-handed axes in which `up`, the value of --up such as "z" or "-y", points up. */
bool axes_with_up(const char *up, Axes *axes);

/* A vector that is given as right, down and forward, in these axes; and back. */
void axes_from_camera(Axes axes, double vector[3]);
void axes_to_camera(Axes axes, double vector[3]);
