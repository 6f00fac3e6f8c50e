/* The arguments and kernels of map.cu. Both C and C++ read this file. */
#pragma once

#include "common/fault.h"
#include "segments/integers.h"

enum { MAP_TAKE_KEYS, MAP_NUMBER_RUNS, MAP_MEASURE_RUNS, MAP_TAKE_INDEX, MAP_FIND_OFFSETS };
enum { MAP_TILE = 1024 };

/* Zeroed. */
typedef struct {
  unsigned bits; /* the low ones, above which all keys are alike */
  unsigned ticket;
  int segments;
} MapTallies;

typedef struct {
  IntegerArray keys, index, order, offsets, distinct, counts, ranks;
  int *count; /* optional */
  unsigned long long *unsorted_keys, *sorted_keys;
  unsigned *sorted_rows;
  MapTallies *tallies;
  unsigned *tiles; /* zeroed, a word a tile */
  Fault *fault;
  int rows;
  int segments; /* where the caller says how many */
} SegmentMapArgs;
