/* The arguments of the sampling kernels. Both C and C++ read this file. */
#pragma once

#include "common/fault.h"

typedef struct {
  const float *points;
  int *indices;
  float *distances;        /* workspace: [clouds][capacity] */
  const int *device_count; /* optional */
  Fault *fault;
  long long indices_stride;
  int point_stride;
  int capacity; /* points per cloud */
  int samples;
} FpsArgs;
