/* The arguments and kernels of add.cu. Both C and C++ read this file. */
#pragma once

#include "sparse/keys.h"
#include "sparse/matrix.h"

enum { ADD_MARK_FIRSTS, ADD_SUM_ROWS, ADD_BACKWARD };

typedef struct {
  SiteList sites;
  Matrix features;
  Matrix places; /* optional */
} Addend;

typedef struct {
  Addend addends[2];
  Matrix coords, features;     /* of the sum */
  KeyedRows sorted;            /* by cell */
  unsigned *firsts;            /* 1 for a site's first row, and after a scan the site's row in the sum */
  unsigned long long *total;   /* from that scan */
  int *count, *uncapped_count; /* the second is optional */
  Fault *fault;
  int capacity;
} AddArgs;

typedef struct {
  Matrix sum_gradient, places, gradient;
  const int *device_rows; /* optional */
  Fault *fault;
  int capacity, sum_rows;
} AddBackwardArgs;
