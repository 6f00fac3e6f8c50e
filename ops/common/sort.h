/* Device-wide stable sort of fewer than 2^30 keys with u32 values. */
#pragma once

#include "ops/common/buffers.h"

/* Keys of 4 or 8 bytes. */
j3d_status sort_request(int key_bytes, Request *request);

size_t sort_workspace_bytes(int key_bytes, int64_t capacity);

typedef struct {
  int key_bytes;
  int bits;               /* how many low bits of a key count */
  const void *keys;       /* these two are left as they are */
  const uint32_t *values; /* NULL numbers the keys from 0 */
  void *sorted_keys;
  uint32_t *sorted_values;
  const int32_t *device_count; /* optional */
  int64_t capacity;
  void *workspace;
  bool has_zeroed_counters;   /* an earlier kernel did it, which saves a fill */
  const int32_t *device_bits; /* optional: at most `bits`. Passes over the digits above these are skipped */
} SortJob;

/* How much of the workspace, from its start, is counters. A multiple of 16. */
size_t sort_counter_bytes(const SortJob *job);

j3d_status sort_pairs(j3d_context *context, const Module *module, const SortJob *job, j3d_stream stream);
