/* What the kernels of batch_norm.cu take. */
#pragma once

enum { NORM_MOST_ACROSS = 32 }; /* threads along a row */

/* One channel over some rows: their mean and squared deviations, or the two sums that its gradients need. */
typedef struct {
  float rows, first, second;
} NormTally;

/* Rows of features. A NULL `data` is an absent tensor. */
typedef struct {
  void *data;
  int stride_bytes;
} NormRows;

typedef struct {
  int rows, channels;
  int pieces;     /* into which the blocks divide the rows */
  int is_chunked; /* every tensor's rows are whole, aligned chunks of 16 bytes */
  int is_relu;
  float slope; /* 1 with no activation */
  float epsilon, momentum;
  NormRows input, residual, output, grad_output, grad_input, grad_residual;

  int parameter_bytes, parameters_are_bf16;
  const void *weight, *bias, *fixed_mean, *fixed_variance;
  void *running_mean, *running_variance, *grad_weight, *grad_bias;
  long long *batches;

  float *statistics;  /* [3][channels] */
  NormTally *tallies; /* [channels][pieces] */
  float *mean_grads;  /* [2][channels]: of the output, and of it times the normalised input. NULL if fixed */
} NormArgs;

enum { NORM_TALLY, NORM_SETTLE, NORM_APPLY, NORM_TALLY_GRADS, NORM_SETTLE_GRADS, NORM_APPLY_GRADS };
