/* Grouping, interpolation and their gradients, as one linear map between rows and the results of lists. */
#pragma once

#include <stdbool.h>

#include <jit3d/core.h>

/* All is dense, and in host memory. */
typedef struct {
  int64_t clouds;
  const int32_t *offsets, *query_offsets; /* NULL for equal clouds */
  const j3d_tensor *indices;
  const float *weights; /* with these a query has one row of results, and else each of its entries has */
  bool channels_first;
  const j3d_tensor *features, *results;
  const int32_t *cells; /* optional: a query has several rows of results, and these say which, or -1 */
} Lists;

/* Writes the results, or with `backward` the features' gradient from theirs. False if out of memory. */
bool lists_reference(const Lists *lists, bool backward);
