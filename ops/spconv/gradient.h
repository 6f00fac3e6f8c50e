/* Launching a convolution's gradients. The input gradient is a forward
 * convolution of the adjoint layer, so the tuning parameters here are the weight gradient's. */
#pragma once

#include <jit3d/ops/conv_backward.h>

#include "ops/spconv/conv.h"

/* The requests of every variant. Those of a submanifold map follow. */
enum { GRADIENT_OWN, GRADIENT_UNALIGNED, GRADIENT_SUMS, GRADIENT_MAP };

typedef struct {
  const Kernel *kernel;
  int padded_out, padded_in, tiles, jobs;
  bool starts_early;
} WeightKernel;

/* A loaded variant, with what a launch needs looked up beforehand. */
typedef struct {
  Layer layer;
  WeightKernel aligned, unaligned;
  const Module *sums;
  int bias_jobs;
} GradientKernels;

j3d_status gradient_list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                  int *count);

GradientKernels gradient_bind(const j3d_context *context, const Layer *layer, const LoadedVariant *loaded);

/* `partial_row_bytes` is that of the adjoint's kernels. */
size_t gradient_workspace_bytes(const GradientKernels *kernels, int64_t outputs, int64_t partial_row_bytes);

/* `direction` is that of the layer's forward pass. The tensors have been checked. */
j3d_status input_gradient_prepare(const ConvKernels *adjoint, Map *map, int direction, j3d_stream stream);

/* Whichever of the three are asked for. */
j3d_status gradients_launch(const GradientKernels *kernels, const ConvKernels *adjoint, Map *map,
                            int direction, const j3d_conv_backward_call *call, j3d_stream stream);
