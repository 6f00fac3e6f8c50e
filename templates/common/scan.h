/* The arguments of scan.cu. Both C and C++ read this file. */
#pragma once

enum { SCAN_TILE = 2048 };

typedef struct {
  const unsigned *values;
  void *sums;                /* may be `values`, if as wide */
  unsigned long long *total; /* optional */
  const int *device_count;   /* optional */
  unsigned *ticket;          /* zeroed */
  unsigned long long *tiles; /* zeroed, a word a tile */
  int capacity;
} ScanArgs;
