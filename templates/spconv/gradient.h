/* The arguments of the gradient kernels. Both C and C++ read this file. Strides are in bytes. */
#pragma once

#include "spconv/map.h"

enum { TRANSPOSE_SIDE = 32 };

/* For the kernels that serve every width, which spares a model dozens of compiles. */
typedef struct {
  int in, out; /* of one group */
  int all_out;
} Widths;

typedef struct {
  Widths widths;
  const void *weight;
  void *transposed;
  int mirrors_taps;

  MapView map; /* the rest is for submanifold maps only */
  const int *duplicate_table, *next_duplicate;
  const void *grad_output;
  void *merged;
  int grad_output_stride;
  int centre;
} AdjointArgs;

enum { SUMS_PREPARE, SUMS_FINISH };

/* Two to the power of this many threads share the last sum of four values. */
enum { LOG_BIAS_SLICES = 6 };

/* A job is a share of one tap's pairs. It has a block for each tile of the weight, and a matrix of partial
 * sums. */
typedef struct {
  MapView map;
  const void *input, *grad_output;
  int input_stride, grad_output_stride;
  const int *input_rows, *output_rows; /* [tap][pitch] */
  const int *pair_counts;
  long long pitch;

  int follows_input_gradient; /* and so may run beside it, until it stores to the workspace that they share */
  int jobs;
  int *first_jobs; /* [tap], and then the number in use */
  float *partials; /* [job][padded_out][padded_in], where the groups of channels share padded_out evenly */
  int padded_out, padded_in;

  int direction; /* of the table whose rows are those of grad_output */
  int is_aligned;
  int bias_jobs;
  float *bias_partials; /* [job][out_channels rounded up to 8] */

  void *grad_weight, *grad_bias; /* optional */
  int weight_is_f32, bias_is_f32;
  Widths widths;
  int log_weight_slices, bias_blocks,
      tap_blocks; /* the last two are those that finish the bias, and each tap */
  Fault *fault;
} WeightGradientArgs;

typedef struct {
  WeightGradientArgs sums;
  AdjointArgs adjoint; /* zero if the input's gradient is not wanted */
} PreparingArgs;
