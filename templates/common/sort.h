/* The arguments and kernels of sort.cu. Both C and C++ read this file. */
#pragma once

enum { SORT_COUNT_DIGITS, SORT_PASS };
enum { SORT_DIGIT_BITS = 8, SORT_RADIX = 1 << SORT_DIGIT_BITS, SORT_TILE = 2048 };

typedef struct {
  const void *keys;
  const unsigned *values; /* optional */
  void *sorted_keys;
  unsigned *sorted_values;
  const int *device_count; /* optional */
  unsigned *histograms;    /* zeroed: [pass][digit] */
  unsigned *tickets;       /* zeroed: [pass] */
  unsigned *tiles;         /* zeroed: this pass's [tile][digit] */
  int capacity;
  int bits; /* how many low bits of a key count */
  int pass;
} SortArgs;
