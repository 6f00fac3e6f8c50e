/* The arguments and kernels of map.cu and order.cu. Both C and C++ read this file.
 *
 * The neighbour table has a row per site and a column per tap, padded to a multiple of four: the input row
 * that the site reads through that tap, or -1. */
#pragma once

#include "common/fault.h"
#include "common/hash.h"

enum { MAP_INSERT_SITES, MAP_FIND_NEIGHBOURS };
enum { ORDER_RANK_TAPS, ORDER_MAKE_KEYS };
enum { MAX_TAP_GROUPS = 3 };

typedef struct {
  int rows;                       /* clamped to the capacity */
  int is_ordered[MAX_TAP_GROUPS]; /* [groups - 1]: a graph can outlive the order that it was captured with */
} MapState;

typedef struct {
  const int *coords;
  const int *device_rows; /* optional */
  MapState *state;
  int *neighbours;
  Fault *fault;
  HashTable table;
  long long coords_stride;
  int capacity;
  int extent[5]; /* the batch, then each axis */
  int dilation[4];
} MapArgs;

typedef struct {
  MapState *state;
  const int *neighbours;
  unsigned *tap_bits; /* the bit that stands for each tap in its group's mask */
  unsigned *keys;     /* [group][row] */
  int *values;        /* [group][row]: the row, or -1 where it has no tap of the group */
  int *key_count;
  int groups;
  int group_begin[MAX_TAP_GROUPS + 1];
  int mask_bits; /* the width of the widest group's mask */
  int rank_bits; /* how many of its top bits a key keeps; the group goes above them */
} OrderArgs;
