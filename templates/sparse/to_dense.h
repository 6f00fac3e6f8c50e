/* The arguments and kernels of to_dense.cu. Both C and C++ read this file. */
#pragma once

#include "sparse/matrix.h"
#include "spconv/grid.h"

enum { DENSE_CLAIM_CELLS, DENSE_WRITE_ROWS, DENSE_WRITE_PLANES, DENSE_READ_ROWS, DENSE_READ_PLANES };

typedef struct {
  SiteList sites;
  Grid grid;
  Matrix features, dense;
  int *owners; /* each cell's first row, or -1. Optional for reading, if the sites are distinct */
  Fault *fault;
  int volume;
  int has_aligned_planes; /* whether each starts on 16 bytes */
} ToDenseArgs;
