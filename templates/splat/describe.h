/* The arguments of describe.cu. Both C and C++ read this file. */
#pragma once

#include "splat/splat.h"

typedef struct {
  SplatArgs forward;
  SplatRows means2d, depths, conics, opacities;
  SplatRows major_radii, tiles; /* of i32 */
  int tile_size;
} SplatDescribeArgs;
