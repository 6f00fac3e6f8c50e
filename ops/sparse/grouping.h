/* Bringing together the rows of each sample or cell, in row order. */
#pragma once

#include "ops/sparse/features.h"
#include "templates/sparse/keys.h"

enum { GROUPING_KEYS, GROUPING_SORT, GROUPING_REQUESTS };

j3d_status grouping_requests(const Problem *problem, Request requests[GROUPING_REQUESTS]);

typedef struct {
  KeyedRows unsorted, sorted;
  void *sort_workspace;
} GroupingSpace;

GroupingSpace grouping_lay_out(Arena *arena, int64_t capacity);

typedef struct {
  SiteList lists[2]; /* the second may be all zero */
  Grid grid;
  bool by_sample;
  GroupingSpace space;
} GroupingJob;

/* Sites outside the grid come last, except that grouping a batch of one by sample moves nothing. */
j3d_status group_rows(j3d_context *context, const Module *const modules[GROUPING_REQUESTS],
                      const GroupingJob *job, j3d_stream stream, KeyedRows *grouped);
