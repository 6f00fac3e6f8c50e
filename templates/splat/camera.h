/* The arguments of camera.cu. Both C and C++ read this file. */
#pragma once

enum { SPLAT_PACK_CAMERA, SPLAT_PACK_PINHOLES };
enum { MATRICES_FIT, NOT_A_PERSPECTIVE, TAN_X_MISFITS, TAN_Y_MISFITS };

#define SPLAT_FIELD_TOLERANCE 0.02 /* fields of view this near are one, computed in two ways */

/* It multiplies a column vector. */
typedef struct {
  const float *data;
  int row_step, column_step;
} SplatMatrix;

typedef struct {
  SplatMatrix view, projection;
  SplatMatrix position; /* one row */
  float *camera;
  int *misfit; /* optional */
  float half_size[2], tangents[2];
  int is_strict; /* NOT_A_PERSPECTIVE makes the camera NaN */
} SplatCameraArgs;

typedef struct {
  const float *views, *lenses;
  float *cameras;
  int count;
} SplatPinholeArgs;
