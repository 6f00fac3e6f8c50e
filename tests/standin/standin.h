/* Stand-ins for the CUDA driver and the HIP runtime, each with its compiler. They run no kernel. They check
 * every call, count what is alive, and fail on request. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  const char *arch; /* "sm_90", or "gfx942:sramecc+:xnack-" */
  int wave, shared_kib, multiprocessors;
  bool cannot_cooperate;
} StandinGpu;

/* Kernels that have started. */
typedef struct {
  int all, together, overlapping, in_clusters;
} Launches;

/* The library's symbol `standin`. */
typedef struct {
  StandinGpu gpus[3]; /* up to the first without an arch */
  int version;        /* as the vendor numbers it */

  int calls;   /* so far, of those that can fail */
  int fail_at; /* the one that will, counting from 1 */
  int fail_with;
  const char *failed;    /* the call that did */
  bool failed_releasing; /* it was part of giving something back, which is given back nevertheless */

  int current;    /* the thread's device; on CUDA, -1 is no context */
  int last_error; /* that HIP keeps for the thread */
  int alive;
  Launches launches[3]; /* on each device */
  char complaint[256];  /* about the first wrong call */
} Standin;
