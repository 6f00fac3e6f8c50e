/* Submanifold convolution in float64, with neighbours found by binary search. */
#pragma once

#include "reference/sites.h"

/* Dense host arrays. */
typedef struct {
  Sites sites;
  int32_t kernel[J3D_MAX_DIMS], dilation[J3D_MAX_DIMS]; /* a dilation of 0 means 1 */
  j3d_dtype dtype;
  int in_channels, out_channels;
  void *input, *weight, *bias; /* bias may be NULL */
} ConvCase;

int conv_case_taps(const ConvCase *layer);

/* Gives a case that has everything else its random input, weight and bias. False when out of memory. */
bool conv_case_randomise(ConvCase *layer, Random *random);
void conv_case_free(ConvCase *layer);

/* How far a right output may be from `exact`, given the root of the sum of the squares of its terms: one
 * rounding of the result, a few of partial sums to the dtype, and an f32 sum's random walk. */
double conv_tolerance(const ConvCase *layer, double exact, double term_norm);

typedef struct {
  double worst; /* the largest error, in tolerances: the output is right if this is at most 1 */
  int64_t row;  /* where that is */
  int channel;
  double expected, actual;
  double relative_l2;
  int64_t pairs; /* the links of the rows that were checked */
} ConvVerdict;

/* Checks up to `most_rows` rows, evenly spread. False when out of memory. */
bool conv_check(const ConvCase *layer, const void *output, int64_t most_rows, ConvVerdict *verdict);
