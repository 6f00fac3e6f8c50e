/* A sample on a stream of its own, on which variants are checked and timed. */
#pragma once

#include <jit3d/tooling.h>

#include "autotune/operation.h"

typedef struct {
  const Sampler *sampler;
  Sample *sample;
  j3d_event start, end;
  bool is_open;
  bool runs_in_graph; /* for rig_check */
} Rig;

/* `wanted` is the beginning of the sampler's struct, without `aside` and `stream`. The rig starts zeroed.
 * Close it whatever this returns. */
j3d_status rig_open(Rig *rig, const Sampler *sampler, const Sample *wanted, size_t wanted_bytes);
void rig_close(Rig *rig);

/* Runs a variant once on poisoned memory, and checks its results. */
j3d_status rig_check(Rig *rig, const char *variant, j3d_timing *rough);

/* Improves on the rough timing of the variant that was last checked. */
j3d_status rig_time(Rig *rig, j3d_timing *timing);
