/* What a template may know about the machine that it is specialised for. */
#pragma once

#include "base/params.h"

typedef struct {
  char name[WORD_BYTES];    /* sm_90a, gfx942, or compute_80 for the PTX of sm_80 */
  char backend[WORD_BYTES]; /* the one that runs it natively */
  int wave;
  int shared_bytes;
  Params features; /* HAS_<FEATURE> = 0 or 1, for every feature that any target has */
} Target;

/* From configs/targets.yaml. An sm_NN that is not listed inherits from the newest portable target before it,
 * and an AMD one from its family. AMD's suffixes, as in gfx942:sramecc+:xnack-, are dropped. */
j3d_status target_find(const char *name, Target *target);

/* The target of an NVIDIA GPU: its architecture-specific one, if that is listed. */
j3d_status target_for_capability(int capability, Target *target);

/* The target of an AMD GPU, from the name and the wave size that it reports. */
j3d_status target_for_amd_gpu(const char *name, int wave, Target *target);

/* Turns the target asked for, which may have no name, into what a device will run. An older NVIDIA one
 * becomes its PTX. */
j3d_status target_fit_to_device(const Target *native, Target *target);

/* 90 for sm_90, sm_90a and compute_90; 0 for another vendor's. */
int target_capability(const Target *target);

bool target_is_virtual(const Target *target);

/* Whether the PTX of that capability has all of the target's features. */
j3d_status target_fits_in_ptx(const Target *target, int capability, bool *fits);
