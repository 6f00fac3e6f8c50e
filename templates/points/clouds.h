/* How rows divide into clouds. Both C and C++ read this file. */
#pragma once

#include "common/fault.h"

typedef struct {
  const int *offsets; /* [count + 1], or NULL if each cloud has `share` rows */
  int count, rows, share;
} Clouds;
