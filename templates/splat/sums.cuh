// The row of sums that the blending's backward pass hands to the projection's, for each splat. With s the
// gradient of ln(alpha) at a pixel, and p and q as in SplatShape, it opens with sums over the pixels.
#pragma once

#include "splat/channels.cuh"
#include "splat/splat.h"

J3D_CHOICE(ABSOLUTE, 0, 1);

enum {
  SUM_S,
  SUM_SP,
  SUM_SQ,
  SUM_SPP,
  SUM_SPQ,
  SUM_SQQ,
  SUM_ABS_U, // of |s a p|
  SUM_ABS_V, // of |s (b p + c q)|
  // The gradients of the blended values.
  SUM_DEPTH = SUM_ABS_U + 2 * ABSOLUTE,
  SUM_INVERSE_DEPTH = SUM_DEPTH + DEPTH,
  SUM_COLOURS = SPLAT_SHAPE_SUMS(ABSOLUTE, DEPTH, INVERSE_DEPTH),
  SUMS = SUM_COLOURS + (COLOURS + 3) / 4 * 4
};
