/* The arguments of the convolution kernels. Both C and C++ read this file. */
#pragma once

#include "spconv/map.h"

enum { ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_LEAKY_RELU, ACTIVATION_SIGMOID };

enum { PARTIAL_SUM_LINE = 32 }; /* a row of partial sums is padded to a multiple of so many floats */

/* What the kernel gathers, and the table that says from where. Strides are in bytes. */
typedef struct {
  const void *features;
  const int *table;
  int stride;
} GatherSource;

typedef struct {
  GatherSource source;
  GatherSource duplicate_source; /* optional; takes over where coordinates repeat: see duplicates.cu */
  const void *weight;
  const void *scale, *bias, *residual; /* optional */
  const float *affine;                 /* optional: [channel][scale, bias] */
  void *output;
  void *partial_sums; /* for 16-bit rows, if there are several groups */
  int residual_stride, output_stride;
  int activation;
  float slope;

  MapView map;
  const int *order;       /* [launch][row]; NULL takes the rows as they lie */
  TileCounters *counters; /* [launch]; optional */
  Fault *fault;
  int direction, groups, launch;
  int is_map_settled; /* an earlier layer has waited for it, so it may be read early */
  int rows;           /* or -1 for the state's count */
} ConvArgs;
