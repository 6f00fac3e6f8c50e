/* The arguments and kernels of group.cu. Both C and C++ read this file.
 *
 * An entry is one place of one query's list. Entries are numbered as the elements of `indices` are. */
#pragma once

#include "points/clouds.h"
#include "sparse/matrix.h"

enum {
  GROUP_CHANNELS_LAST,
  GROUP_CHANNELS_FIRST,
  GROUP_MIX,
  GROUP_LIST_ENTRIES,
  GROUP_MERGE_ENTRIES,
  GROUP_FIND_RUNS,
  GROUP_SUM_PIECES,
  GROUP_SUM_ROWS,
  VECTOR_DEAL,
  VECTOR_SUM
};
enum {
  QUAD = 4,   /* the channels that a thread moves at once */
  SLAB = 32,  /* those that it takes of an entry, where they come first */
  PIECE = 32, /* a piece of level 1 sums so many sorted entries, and one of a higher level so many pieces */
  PIECE_LEVELS = 2
};

/* The cube around each query, for vector pooling. */
typedef struct {
  int sides[3];
  float radius, cell_sizes[3];
  int takes_first;
  const float *points, *queries;
  int point_stride, query_stride;
  int *dealt;    /* [entry]: its cell, or -1. NULL in any other operator */
  float *shares; /* [entry] */
  int *counts;   /* [query][cell] */
  float *steps;  /* [query][cell][3] */
} VectorGrid;

typedef struct {
  Clouds clouds, query_clouds;
  const int *indices;
  const float *weights; /* optional */
  Matrix features;      /* a row a point: the input, or its gradient */
  Matrix results; /* a row an entry, with weights a query or a cell; or else dense, with channels first */
  Fault *fault;
  int entries, samples, channels;
  int team_bits;  /* 2^this threads share a row */
  int is_aligned; /* each quad of the matrices is */

  VectorGrid grid;

  /* For gradients. */
  unsigned *keys; /* [entry]: its row, or the number of rows if it adds nothing */
  const unsigned *sorted_keys, *sorted_entries;
  float *merged;               /* [entry][padded channel], where channels come first */
  void *runs;                  /* [row]: its span of the sorted entries */
  float *pieces[PIECE_LEVELS]; /* [piece][padded channel], for those that lie within one run */
  void *zeroed;                /* `runs` and the sort's counters */
  long long zeroed_vectors;
  int level; /* of the pieces being summed */
} GroupArgs;
