/* A matrix as the kernels for boxes take it. Both C and C++ read this file. */
#pragma once

typedef struct {
  void *data;       /* NULL if it is absent */
  long long stride; /* in elements */
} Rows;
