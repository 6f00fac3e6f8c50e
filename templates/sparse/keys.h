/* The arguments of keys.cu. Both C and C++ read this file. */
#pragma once

#include "spconv/grid.h"

/* The rows in use of two lists of sites, numbered through the first and then the second. */
typedef struct {
  unsigned long long *keys; /* a site outside the grid has a key above all others */
  int *rows;                /* and the complement of its number */
  int *count;
} KeyedRows;

typedef struct {
  SiteList lists[2];
  Grid grid;
  KeyedRows keyed;
  Fault *fault;
  unsigned long long stray_key;
  int by_sample; /* otherwise by cell */
} KeysArgs;
