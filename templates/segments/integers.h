/* A caller's array of i32 or i64. Both C and C++ read this file. */
#pragma once

typedef struct {
  void *data; /* NULL if it is absent */
  int is_wide;
} IntegerArray;
