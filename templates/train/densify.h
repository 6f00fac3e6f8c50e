/* The workspace of densify.cu. Both C and C++ read this file. */
#pragma once

enum { DENSIFY_TALLY, DENSIFY_COUNT, DENSIFY_FIND_CUTOFF, DENSIFY_LIST, DENSIFY_GATHER, DENSIFY_SPLIT };

/* The second column of `origins`. */
enum { ORIGIN_KEPT, ORIGIN_CLONE, ORIGIN_HALF };

/* A mean gradient's level is the top of its bits, so there are 16 to a factor of two. */
enum { DENSIFY_LEVELS = 4096, DENSIFY_LEVEL_SHIFT = 19 };

/* It starts zeroed, as does the word for each block that follows it. */
typedef struct {
  unsigned candidates[DENSIFY_LEVELS];
  unsigned survivors;
  unsigned cutoff; /* the lowest level that grows */
  unsigned ticket;
} DensifyCounts;
