/* Launching a forward convolution: what plans and the tuner share. */
#pragma once

#include "ops/spconv/layer.h"
#include "templates/spconv/conv.h"

extern const Operation CONVOLUTION;

/* The requests of every variant. Those of a submanifold map follow. */
enum { CONV_OWN, CONV_UNALIGNED, CONV_MAP };

typedef struct {
  const Kernel *kernel;
  int tile_rows, column_tiles, split;
  bool is_resident; /* a block a multiprocessor, each taking many tiles */
} ConvKernel;

/* A loaded variant, with what a launch needs looked up beforehand. */
typedef struct {
  ConvKernel aligned, unaligned;
  int groups;
} ConvKernels;

j3d_status conv_list_requests(const Params *problem, const Variant *variant, Request *requests, int *count);

ConvKernels conv_bind(const Layer *layer, const LoadedVariant *loaded);

/* Computes the rows of one of the map's tables. The tensors have been checked. `twin_source` is optional. */
j3d_status conv_launch(const ConvKernels *kernels, Map *map, int direction, const j3d_conv_args *args,
                       const GatherSource *twin_source, j3d_stream stream);
