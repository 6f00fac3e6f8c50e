/* The arguments and kernels of reduce.cu. Both C and C++ read this file. */
#pragma once

#include "common/fault.h"
#include "segments/integers.h"
#include "sparse/matrix.h"

/* The first of each pair moves 16 bytes a thread, and the second one element. */
enum {
  REDUCE_CHUNKS,
  REDUCE_ELEMENTS,
  FOLD_CHUNKS,
  FOLD_ELEMENTS,
  SPREAD_CHUNKS,
  SPREAD_ELEMENTS,
  LABEL_ROWS
};

enum {
  PIECE_PLACES = 16, /* the last piece of a segment also takes the remainder */
  FOLDED_AT_ONCE = 128
};

/* One of the `count` pieces of a long segment, or nothing if that is 0. */
typedef struct {
  int segment, number, count;
} SegmentPiece;

typedef struct {
  Matrix features, reduced; /* going backward, their gradients */
  Matrix winners;           /* optional going forward */
  IntegerArray offsets, order, index;
  Fault *fault;
  int rows, places, segments, channels;
  int parts; /* the threads that share a row */
  int is_mean;
  float sign; /* -1 makes a maximum into a minimum */

  /* Slot i is for the piece that holds place i * PIECE_PLACES. */
  int slots;
  SegmentPiece *pieces;
  float *partial_values; /* these two are [slot][channel] */
  int *partial_winners;
  int folded; /* the pieces that each partial result covers so far */

  int *labels; /* going backward without `index`: each row's segment, or -1 */
} SegmentReduceArgs;
