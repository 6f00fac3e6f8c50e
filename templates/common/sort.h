/* The arguments and kernels of sort.cu. Both C and C++ read this file. */
#pragma once

enum { SORT_COUNT_DIGITS, SORT_PASS };
enum { SORT_DIGIT_BITS = 8, SORT_RADIX = 1 << SORT_DIGIT_BITS, SORT_TILE = 2048 };

typedef struct {
  const void *keys;
  const unsigned *values; /* optional */
  const void *last_keys;  /* these two are what the launch before wrote */
  const unsigned *last_values;
  void *sorted_keys;
  unsigned *sorted_values;
  const int *device_count; /* optional */
  const int *device_bits;  /* optional: fewer than `bits`, which leaves the first launches nothing to do */
  unsigned *histograms;    /* zeroed: [pass][digit] */
  unsigned *tickets;       /* zeroed: [pass] */
  unsigned *tiles;         /* zeroed: this launch's [tile][digit] */
  int capacity;
  int bits; /* how many low bits of a key count */
  int launch;
} SortArgs;
