/* The index of a batch of clouds, and the arguments of index.cu and search.cu. Both C and C++ read this file.
 *
 * The points are sorted by cloud, and then along a curve. A node of level 0 bounds WAVE of them, and one of a
 * higher level WAVE nodes of the level below, so the tree needs no pointers. A node may span several clouds.
 */
#pragma once

#include "points/clouds.h"

enum { INDEX_FRAMES, INDEX_KEYS, INDEX_POINTS, INDEX_NODES };
enum { SEARCH_NEAREST, SEARCH_BALL, SEARCH_PACKETS_OF_FEW, SEARCH_PACKETS_OF_MORE };
enum { FEW_NEAREST = 4, MORE_NEAREST = 16 }; /* the most that those last two find */
enum {
  TREE_LEVELS = 5, /* the last has at most WAVE nodes, even for 2^30 points */
  TREE_POINT_BYTES = 16,
  TREE_NODE_BYTES = 32
};

typedef struct {
  Clouds clouds; /* its offsets are the index's own copy */
  void *points;
  void *nodes;
  int first_nodes[TREE_LEVELS]; /* of each level */
} Tree;

/* The cube that holds most of a cloud. */
typedef struct {
  float centre[3], inverse_radius;
} Frame;

typedef struct {
  Tree tree;
  Clouds clouds; /* the caller's */
  const float *points;
  int *kept_offsets;        /* NULL if the points are queries, which get no tree */
  Frame *frames;            /* [cloud] */
  unsigned long long *keys; /* [row]: the cloud, then the place along the curve */
  const unsigned *order;    /* the rows, sorted by key */
  void *sort_counters;
  long long sort_counter_vectors;
  Fault *fault;
  int point_stride, axis_bits;
  int level, children; /* the level being built, and the nodes of the one below */
} IndexArgs;

typedef struct {
  Tree tree;
  Clouds query_clouds;
  const float *queries;  /* NULL for the tree's own points */
  const unsigned *order; /* optional: the queries' rows along the curve */
  int *indices;
  float *squared_distances; /* optional */
  int *counts;              /* optional */
  Fault *fault;
  int query_stride, index_stride, distance_stride;
  int wanted, global_indices, pads_with_first, is_cube;
  float inner_extent, outer_extent; /* squared, but for a cube. The outer one is excluded */
} SearchArgs;
