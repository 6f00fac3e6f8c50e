/* The values that the BEV benchmarks pool. Features and grid gradients are gigabytes, so both repeat one
 * block of standard normal values, which the device copies. Its length is prime, so no two nearby rows are
 * alike. */
#pragma once

#include "cli/session.h"

enum { BEV_BLOCK_VALUES = 262139 };

/* All are exact in `dtype`. */
typedef struct {
  j3d_dtype dtype;
  float *block;
  float *depth; /* a softmax over each pixel's depths, or NULL for a map with none */
} BevValues;

/* Free the values whatever this returns. */
bool bev_values_generate(BevValues *values, j3d_dtype dtype, const j3d_bev_map *map);
void bev_values_free(BevValues *values);

/* An element of a dense tensor that bev_values_fill has filled. */
static inline float bev_value_at(const BevValues *values, uint64_t index) {
  return values->block[index % BEV_BLOCK_VALUES];
}

bool bev_values_fill(const BevValues *values, Session *session, const j3d_tensor *tensor);
bool bev_values_fill_depth(const BevValues *values, Session *session, const j3d_tensor *depth);
