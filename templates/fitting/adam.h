/* The arguments of adam.cu. Both C and C++ read this file. */
#pragma once

enum { ADAM_TENSORS = 16, ADAM_RUN = 4, ADAM_HARMONICS_ROWS = 64, ADAM_MOST_TERMS = 24 };
enum { ADAM_LIST, ADAM_HARMONICS };

typedef struct {
  float *parameters, *exp_avg, *exp_avg_sq;
  const float *gradients;
  const float *rate; /* or NULL */
  long long length;
  unsigned width; /* of a row that `visible` decides on */
  int is_aligned; /* all four, to a run */
} AdamTensor;

typedef struct {
  float keep, take, log; /* beta, 1 - beta and ln(beta), each rounded once */
} AdamDecay;

typedef struct {
  const void *visible; /* or NULL */
  const int *device_rows, *device_step, *skip;
  long long visible_stride;
  int visible_is_bytes, step;
  AdamDecay first, second;
  float rate, epsilon;
} AdamRule;

typedef struct {
  AdamTensor tensors[ADAM_TENSORS];
  int first_blocks[ADAM_TENSORS]; /* the grid's size for a tensor that is not there */
  AdamRule rule;
} AdamArgs;

typedef struct {
  AdamTensor tensor; /* without gradients */
  AdamRule rule;
  const float *means, *grad_constant, *position;
  int gaussians, degree;
} AdamHarmonicsArgs;
