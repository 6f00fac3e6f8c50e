/* Sites and the grid that they lie in. Both C and C++ read this file. */
#pragma once

#include "common/fault.h"

typedef struct {
  int extent[5]; /* the batch, then each axis */
} Grid;

typedef struct {
  const int *coords;      /* a row is the sample, then each axis */
  const int *device_rows; /* optional */
  long long stride;
  int capacity;
} SiteList;
