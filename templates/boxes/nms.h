/* The arguments and kernels of nms.cu. Both C and C++ read this file. */
#pragma once

#include "boxes/rows.h"

enum { NMS_KEYS, NMS_GATHER, NMS_COMPARE, NMS_DECIDE };
enum { FOOTPRINT_BYTES = 32 };

typedef struct {
  Rows boxes, scores, groups, kept;
  int *counts;
  int batch, box_count, columns, limit, ignore_heading;
  float threshold, min_score;

  unsigned long long *keys; /* to sort by: the sample, and then the score */
  void *sort_counters;
  long long sort_counter_bytes;
  const unsigned *order;        /* [sample][place]: rows of `boxes`; NULL without scores */
  struct Footprint *candidates; /* [sample][place] */
  struct Footprint *survivors;  /* [sample][place], of which `counts` are in use */
  unsigned char *is_dropped;    /* [sample][place] */
  void *rivals; /* [sample][wave][wave][lane]: which of the first wave's boxes would suppress the second's */

  /* Of the chunk in hand. */
  int first, waves;
  int survivor_slices; /* how many waves share the survivors, for each wave of the chunk */
} NmsArgs;
