/* The arguments of codes.cu. Both C and C++ read this file. */
#pragma once

#include "common/fault.h"
#include "segments/integers.h"

/* The bits of a curve's number. */
enum { CURVE_IS_HILBERT = 1, CURVE_SWAPS_X_AND_Y = 2 };

typedef struct {
  IntegerArray coords, batch;
  long long *codes;
  long long coords_stride, codes_stride; /* in elements */
  Fault *fault;
  int rows, depth;
  int curve_count;
  unsigned curves; /* a byte each, from the lowest */
} CurveCodesArgs;
