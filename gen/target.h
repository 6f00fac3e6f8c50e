/* What a template may know about the machine that it is specialised for. */
#pragma once

#include "base/params.h"

typedef struct {
  char name[WORD_BYTES];    /* sm_90a, gfx942 */
  char backend[WORD_BYTES]; /* the one that runs it natively */
  int wave;
  int shared_bytes;
  Params features; /* HAS_<FEATURE> = 0 or 1, for every feature that any target has */
} Target;

/* From configs/targets.yaml. An sm_NN that is not listed inherits from the newest portable target before it.
 */
j3d_status target_find(const char *name, Target *target);

/* The target of an NVIDIA GPU: its architecture-specific one, if that is listed. */
j3d_status target_for_capability(int capability, Target *target);
