/* The arguments and kernels of from_dense.cu. Both C and C++ read this file. */
#pragma once

#include "sparse/matrix.h"
#include "spconv/grid.h"

enum { DENSE_RANK_CELLS, DENSE_LIST_SITES };
enum { TILE_CELLS = 256 };

typedef struct {
  Grid grid;
  Matrix dense, coords;
  unsigned short *ranks;       /* each cell's place among its tile's sites, from 1; 0 if it is empty */
  unsigned *tile_sites;        /* each tile's sites, and after a scan those of all earlier tiles */
  unsigned long long *total;   /* from that scan */
  int *count, *uncapped_count; /* the second is optional */
  Fault *fault;
  int cells, capacity;
} FromDenseArgs;
