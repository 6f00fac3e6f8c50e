/* One of the caller's tensors, as a kernel sees it. Both C and C++ read this file. */
#pragma once

typedef struct {
  void *data;
  unsigned stride_bytes;
} Matrix;
