/* Launching a forward convolution. */
#pragma once

#include <jit3d/ops/conv.h>

#include "ops/spconv/layer.h"
#include "templates/spconv/conv.h"

/* The requests of every variant. Those of a submanifold map follow. */
enum { CONV_OWN, CONV_UNALIGNED, CONV_MAP };

/* The last two have a block a multiprocessor. */
typedef enum { TILE_A_BLOCK, TILE_A_WAVE, DRAWN_TILES } Schedule;

typedef struct {
  const Kernel *kernel;
  int tile_rows, column_tiles, split;
  Schedule schedule;
} ConvKernel;

/* A loaded variant, with what a launch needs looked up beforehand. */
typedef struct {
  ConvKernel aligned, unaligned;
  int groups;
  int64_t partial_row_bytes; /* of workspace for each row, to carry f32 sums between the groups; or 0 */
} ConvKernels;

/* A variant's `bound`. */
typedef struct {
  Layer layer;
  ConvKernels kernels;
} BoundConv;

/* The operators of `conv` and `conv_backward` all begin with the map, the outputs and `inverse`. */
bool conv_has_device_count(const j3d_call *call);

j3d_status conv_list_requests(const Problem *problem, const Variant *variant, Request *requests, int *count);

ConvKernels conv_bind(const Layer *layer, const LoadedVariant *loaded);

/* The same kernels where there is no workspace: in one group, if several would need it. */
ConvKernels conv_without_workspace(ConvKernels kernels);

/* Computes the rows of one of the map's tables. The tensors have been checked. `duplicate_source` is
 * optional. */
j3d_status conv_launch(const ConvKernels *kernels, Map *map, int direction, const j3d_conv_call *args,
                       const GatherSource *duplicate_source, j3d_stream stream);
