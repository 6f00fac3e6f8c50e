/* Device-wide exclusive sum of up to 2^30 u32 values. */
#pragma once

#include "ops/common/buffers.h"

/* The sums are u64 if `wide`, else u32. */
j3d_status scan_request(bool wide, Request *request);

size_t scan_workspace_bytes(int64_t capacity);

typedef struct {
  const uint32_t *values;
  void *sums;                  /* may be `values`, if as wide */
  unsigned long long *total;   /* optional */
  const int32_t *device_count; /* optional */
  int64_t capacity;
  void *workspace;
} ScanJob;

j3d_status scan_exclusive(j3d_context *context, const Module *module, const ScanJob *job, j3d_stream stream);
