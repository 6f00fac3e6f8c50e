/* Launching a submanifold convolution: what plans and the tuner share. */
#pragma once

#include "ops/common/fields.h"
#include "ops/spconv/map.h"

extern const Operation CONVOLUTION;

/* The requests of every variant. */
enum { CONV_OWN, CONV_UNALIGNED, CONV_MAP, CONV_ORDER, CONV_SORT, CONV_REQUESTS };

typedef struct {
  j3d_dtype dtype;
  int in_channels, out_channels;
  Window window;
} Layer;

typedef struct {
  const Kernel *kernel;
  int tile_rows, column_tiles;
} ConvKernel;

/* A loaded variant, with what a launch needs looked up beforehand. */
typedef struct {
  ConvKernel aligned, unaligned;
  const Module *order, *sort;
  int groups;
} ConvKernels;

j3d_status layer_from_problem(const Params *problem, Layer *layer);

j3d_status conv_list_requests(const Params *problem, const Variant *variant, Request *requests, int *count);

ConvKernels conv_bind(const Layer *layer, const LoadedVariant *loaded);

/* The tensors have been checked. */
j3d_status conv_launch(const ConvKernels *kernels, Map *map, const j3d_conv_args *args, j3d_stream stream);
