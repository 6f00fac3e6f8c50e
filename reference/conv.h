/* Sparse convolution and its gradients in float64. */
#pragma once

#include "reference/sites.h"

/* Dense host arrays. The geometry is as in j3d_map_desc. */
typedef struct {
  Sites sites;     /* that the map is built from */
  Sites out_sites; /* that it reaches, unless it is submanifold */
  j3d_map_kind kind;
  int32_t kernel[J3D_MAX_DIMS], dilation[J3D_MAX_DIMS], stride[J3D_MAX_DIMS];
  int32_t padding[J3D_MAX_DIMS], output_padding[J3D_MAX_DIMS];
  bool inverse, backward, tf32, unsorted;
  j3d_dtype dtype;
  int in_channels, out_channels;
  int groups; /* 0 means 1 */
  j3d_activation activation;
  float slope;
  void *input, *weight;
  void *bias, *scale, *residual; /* may be NULL */
  const float *affine;           /* or in place of the first two, each channel's scale and bias */
  void *grad_output;             /* only if it goes backward */
} ConvCase;

int conv_case_taps(const ConvCase *layer);
/* The input channels that each output channel reads. */
int conv_case_group_inputs(const ConvCase *layer);
const Sites *conv_case_inputs(const ConvCase *layer);
const Sites *conv_case_outputs(const ConvCase *layer);

j3d_map_desc conv_case_map_desc(const ConvCase *layer);
/* For the case's own size alone. */
j3d_conv_desc conv_case_desc(const ConvCase *layer);

/* All that return bool give false when out of memory. */

/* Completes a case with its output sites, and random input, weight, bias and output gradient. */
bool conv_case_randomise(ConvCase *layer, Random *random);
void conv_case_free(ConvCase *layer);

/* The relative error of a right sum of `terms` products that is stored as `result`: one rounding, TF32's cut
 * where the case allows it, and an f32 sum's random walk. */
double conv_error_unit(const ConvCase *layer, j3d_dtype result, double terms);

typedef struct {
  double worst; /* the largest error, in tolerances: the result is right if this is at most 1 */
  int64_t row;  /* where that is */
  int channel;
  double expected, actual;
  double relative_l2;
  double typical; /* the root mean square error, in tolerances */
  int64_t pairs;  /* the links of the whole layer */
} ConvVerdict;

/* These check up to so many rows, or input and output channels, evenly spread. */
bool conv_check(const ConvCase *layer, const void *output, int64_t most_rows, ConvVerdict *verdict);
bool conv_check_input_gradient(const ConvCase *layer, const void *gradient, int64_t most_rows,
                               ConvVerdict *verdict);
bool conv_check_weight_gradient(const ConvCase *layer, const void *gradient, j3d_dtype dtype,
                                int most_channels, ConvVerdict *verdict);
void conv_check_bias_gradient(const ConvCase *layer, const void *gradient, j3d_dtype dtype,
                              ConvVerdict *verdict);
