/* How a map links sites, apart from any particular ones. */
#pragma once

#include "ops/spconv/window.h"

/* Strides and dilations are 1 past the window's `dims`. */
typedef struct {
  j3d_map_kind kind;
  Window window;
  int32_t stride[J3D_MAX_DIMS], dilation[J3D_MAX_DIMS], padding[J3D_MAX_DIMS], output_padding[J3D_MAX_DIMS];
  bool reversible, backward; /* the second implies the first */
} Geometry;

j3d_status geometry_make(const j3d_map_desc *desc, Geometry *geometry);

/* For one that has no padding yet. A submanifold map ignores `padding`. */
j3d_status geometry_pad(Geometry *geometry, const int32_t *padding, const int32_t *output_padding);

/* With no stride, dilation or padding. */
Geometry geometry_plain(j3d_map_kind kind, const Window *window, bool backward);

/* Of the map that the layers' `tune` cases build. A submanifold one has no even kernel. */
Geometry geometry_for_tuning(const Window *window, bool backward);

j3d_status geometry_output_shape(const Geometry *geometry, const int32_t *shape, int32_t *out_shape);

/* The most outputs that one input reaches. */
int geometry_candidates(const Geometry *geometry);
