/* What a map holds on the device, and the arguments of the kernels that fill it. Both C and C++ read this
 * file.
 *
 * A table has a column per tap, padded to a multiple of four. The forward table has a row per output site and
 * names the input row that it reads through each tap, or -1. The reverse table names each input's readers. */
#pragma once

#include "common/hash.h"
#include "spconv/grid.h"

enum { FORWARD, REVERSE };
enum { MAX_TAP_GROUPS = 3 };

/* An order lists a table's rows for each launch of a convolution, with these flags, or -1 in place of a row
 * that the launch leaves alone. */
enum { ORDER_ROW = (1 << 28) - 1, ORDER_HAS_EARLIER = 1 << 28, ORDER_HAS_LATER = 1 << 29 };

/* Building resets the state, since a graph can outlive what was derived from the build before. */
typedef struct {
  int rows, capacity;
  /* For the order in each number of groups, how many launches it has work for, or 0 until it is made. The
   * order in no groups is the table as it lies. */
  int launches[MAX_TAP_GROUPS + 1];
} TableState;

/* How the blocks of a launch share out its tiles. Both are zero before and after. */
typedef struct {
  unsigned long long tiles; /* how many were drawn, and in the high half how many of those are finished */
  unsigned long long stopped;
} TileCounters;

typedef struct {
  TableState tables[2];
  unsigned reached;   /* the outputs that there would be without a capacity */
  int duplicate_rows; /* the row count if a submanifold map's coordinates repeat, else 0 */
  int has_duplicate_links, has_pairs;
  TileCounters counters[MAX_TAP_GROUPS]; /* for layers in line with the build */
} MapState;

/* The state, and what a layer took for granted when it was queued. */
typedef struct {
  const MapState *state;
  int capacities[2];
  int outputs; /* or -1 if they are counted on the device */
} MapView;

enum { NEIGHBOURS_CLEAR, NEIGHBOURS_INSERT, NEIGHBOURS_FIND, NEIGHBOURS_THEMSELVES };

typedef struct {
  SiteList sites;
  Grid grid;
  int dilation[4];
  int sites_a_wave;
  MapState *state;
  int *table;
  int *first_duplicate; /* [row]: the first row with the same coordinates */
  HashSlot *slots;      /* followed by the filter */
  Fault *fault;
} NeighbourArgs;

/* For each site and one more there are so many hash slots, and at most one slot of filter. */
enum { NEIGHBOUR_SLOTS_PER_SITE = 4, NEIGHBOUR_WINDOW = 32 };

enum { REACH_CLEAR, REACH_CLAIM, REACH_NUMBER, REACH_UNLINK, REACH_LINK };
enum { REACH_TILE = 2048 };

typedef struct {
  SiteList sites;
  Grid grid, out_grid;
  int padding[4];
  int *out_coords, *out_rows;
  int *uncapped_count;       /* optional */
  long long *reported_count; /* likewise, in the host's memory */
  long long out_stride, out_cells;
  int out_capacity, is_overflow_a_fault;
  MapState *state;
  int *table; /* may be NULL until the outputs are numbered, if REACH_UNLINK then clears it */
  HashSlot *slots;
  unsigned *claims;          /* [row][candidate]: the slot of the output site, or all ones */
  unsigned long long *tiles; /* the ticket, then a word a tile */
  Fault *fault;
} ReachArgs;

/* With every candidate a site of its own, which real data never comes near, eight ninths are taken. */
#define REACH_SLOTS(most_sites) ((most_sites) + (most_sites) / 8 + 1)

typedef struct {
  TableState *state;
  const int *table;
  unsigned *keys; /* [launch][row] */
  int *entries;   /* [launch][row] */
  int *key_count;
  void *sort_counters;
  long long sort_counter_bytes;
  int groups;
  int key_bits;
} OrderArgs;

enum { REVERSE_CLEAR, REVERSE_SCATTER };

typedef struct {
  MapState *state;
  const int *forward;
  int *reverse;
} ReverseArgs;

typedef struct {
  MapState *state;
  const int *forward;
  const int *sorted_firsts, *sorted_rows; /* the rows by their first duplicate */
  int *next_duplicate;                    /* [row]: the next row with the same coordinates, or -1 */
  int *duplicate_table;
  int centre;
} DuplicateArgs;

enum { PAIRS_TILE = 1024 };

typedef struct {
  MapState *state;
  const int *forward;
  int *rows[2]; /* [direction][tap][pitch]: each pair's row in that table, so the output and then the input */
  int *counts;  /* [tap] */
  unsigned *ticket, *tiles; /* zeroed; [tap][tile] */
  long long pitch;
  int tile_count;
} PairArgs;
