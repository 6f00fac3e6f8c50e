/* What the stages of splat_reference share. Each stage has its forward and its backward pass in one file. */
#pragma once

#include <math.h>

#include "reference/splat.h"

enum { ORACLE_TILE = 16 };
static const double ORACLE_LEAST_ALPHA = 1.0 / 255;

/* A call, as one of its cameras sees it, with the defaults filled in. */
typedef struct {
  const j3d_splat_args *args;
  const j3d_splat_gradients *gradients; /* all empty, if there are none */
  const j3d_splat_camera *camera;
  int64_t index;
  bool gsplat;
  j3d_splat_camera_model camera_model;
  int features, sh_degree, channels;
  int size[2], tiles[2];
  float scale_modifier, low_pass, near_plane, far_plane, max_alpha;
} OracleView;

/* A Gaussian on the screen, or the gradient of one. */
typedef struct {
  double centre[2];
  double conic[3]; /* the inverse covariance: xx, xy, yy */
  double opacity, z;
  double colour[3]; /* from the harmonics */
} OracleShape;

typedef struct {
  int64_t gaussian;
  OracleShape shape, gradient;
  double absolute_centre_gradient[2];
  float sort_depth;
  int32_t radii[2];
  int first_tile[2], end_tile[2];
  bool blended; /* into any pixel */
} OracleSplat;

typedef struct {
  double rotation[3][3], translation[3], focal[2], principal[2], position[3];
} OraclePoseGradient;

static inline float *oracle_row(j3d_tensor tensor, int64_t row) {
  return (float *)tensor.data + row * (tensor.row_stride ? tensor.row_stride : tensor.cols);
}

/* An optional output that was left out takes nothing. */
static inline void oracle_add(j3d_tensor tensor, int64_t row, int col, double value) {
  if (tensor.data)
    oracle_row(tensor, row)[col] += (float)value;
}

static inline int64_t oracle_view_row(const OracleView *view, int64_t gaussian) {
  return view->index * view->args->means.rows + gaussian;
}

static inline int64_t oracle_feature_row(const OracleView *view, int64_t gaussian) {
  return view->args->features.rows > view->args->means.rows ? oracle_view_row(view, gaussian) : gaussian;
}

/* A value that overflows float32 is not finite to the kernels. */
static inline bool oracle_finite(double value) { return isfinite((float)value); }

OracleView oracle_view(const j3d_splat_desc *desc, const j3d_splat_args *args,
                       const j3d_splat_gradients *gradients, int64_t index);

/* These two fill in the splat of `splat->gaussian`, and are false if it is dropped. */
bool oracle_project(const OracleView *view, OracleSplat *splat);
bool oracle_shade(const OracleView *view, OracleSplat *splat);

/* Draws a tile from the splats that reach it, nearest first, and adds to their gradients. */
bool oracle_blend_tile(const OracleView *view, int tile, OracleSplat *const *splats, int64_t count);
void oracle_skip_tile(const OracleView *view, int tile);

void oracle_shade_backward(const OracleView *view, const OracleSplat *splat, OraclePoseGradient *pose);
void oracle_project_backward(const OracleView *view, const OracleSplat *splat, OraclePoseGradient *pose);
