/* The arguments and kernels of global_pool.cu. Both C and C++ read this file. */
#pragma once

#include "sparse/keys.h"
#include "sparse/matrix.h"

enum { GLOBAL_POOL_FIND_STARTS, GLOBAL_POOL_PIECES, GLOBAL_POOL_FINISH, GLOBAL_POOL_BACKWARD };
enum {
  PIECE_ROWS = 512,
  PIECE_CHUNKS = 8,   /* the most of a row that one block reduces: a cache line */
  FINISH_CHANNELS = 8 /* that one block finishes */
};

/* One channel, reduced over some rows. */
typedef struct {
  float value;
  int tally; /* the row of a maximum, or -1; the number of rows in a sum */
} Partial;

typedef struct {
  SiteList sites;
  Grid grid;
  Matrix features, pooled;
  Matrix tallies;    /* the caller's `argmax` or `counts`; optional going forward */
  KeyedRows grouped; /* by sample */
  int *starts;       /* [batch + 1]: where each sample begins in `grouped`; NULL for a batch of one */
  Partial *partials; /* [piece][channel] */
  Fault *fault;
} GlobalPoolArgs;
