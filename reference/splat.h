/* The Gaussian rasterizer in float64. It takes the public structs, with every tensor in host memory. */
#pragma once

#include <stdbool.h>

#include <jit3d/splat.h>

/* Writes the images and radii of `args`, and the outputs of `gradients` unless that is NULL. False if memory
 * runs out. It renders one in every `tile_step` of the 16 x 16 tiles: the pixels of the others are NaN, and
 * give no gradient. */
bool splat_reference(const j3d_splat_desc *desc, const j3d_splat_args *args,
                     const j3d_splat_gradients *gradients, int tile_step);

/* Writes to `args->image` how far it jumps or kinks as all opacities move by a share of `margin` either way:
 * its second difference. Where that is large, rounding decides whether a sample is blended. */
bool splat_reference_kinks(const j3d_splat_desc *desc, const j3d_splat_args *args, float margin,
                           int tile_step);
