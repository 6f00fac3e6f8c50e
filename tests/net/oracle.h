/* A network file's meaning, worked out node by node in doubles, with a search for every neighbour. It shares
 * no code with net/ or the operators' references, and folds nothing. */
#pragma once

#include "tests/net/files.h"

typedef struct Exact {
  const char *name;
  int rank;
  int64_t shape[J3D_MAX_RANK], rows, columns;
  double *at;
  const struct Exact *in_sites, *out_sites; /* of a map, with its node's scalars */
  const json_t *window;
} Exact;

Exact exact_matrix(int64_t rows, int64_t columns);

/* The inputs are in the file's order. The outputs last as long as the test. */
void oracle_run(Text file, const Exact *inputs, Exact *outputs);
