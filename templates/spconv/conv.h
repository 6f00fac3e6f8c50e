/* The arguments of the convolution kernels. Both C and C++ read this file.
 * A launch covers one group of taps: the first writes bias plus its sums, and later ones add theirs. */
#pragma once

#include "common/fault.h"

typedef struct {
  const void *input, *weight;
  const void *bias; /* optional */
  void *output;
  const int *neighbours; /* see map.h */
  const int *order;      /* [group][row]: rows with like taps together, -1 for those with none */
  const int *is_ordered; /* whether `order` is as new as the table */
  Fault *fault;
  const int *device_rows; /* optional, and already clamped */
  int rows;
  int input_stride, output_stride; /* in bytes */
  int group, first_tap, end_tap;
  int is_first;
} ConvArgs;
