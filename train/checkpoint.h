/* A checkpoint is this header, each step's loss, the parameters and the two moments part by part, the
 * statistics, and the XXH3 of all that. It is little-endian and unpadded. */
#pragma once

#include <jit3d/train.h>

enum { CHECKPOINT_VERSION = 3 };

typedef struct {
  char magic[8];
  int32_t version, strategy, steps, sh_degree, seed, step;
  uint64_t views_hash; /* and of the background */
  int64_t count, most_pairs, overflowed_steps;
  double extent;
} CheckpointHeader;

/* Checks all that can be checked without a trainer. */
j3d_status checkpoint_read_header(const void *checkpoint, size_t bytes, CheckpointHeader *header);
