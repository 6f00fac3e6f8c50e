/* The arguments of the tests' own kernels. Both C and C++ read this file. */
#pragma once

#include "common/hash.h"

typedef struct {
  const void *input;
  void *output;
  HashTable table;
  int count;
} ProbeArgs;
