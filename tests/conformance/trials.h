/* Looking into the declared `test` cases, the probes' included. */
#pragma once

#include "ops/core/trial.h"
#include "tests/support/support.h"

/* Calls `body` on each case once all its steps have run, and before their results are checked. */
void for_each_trial(void (*body)(Trial *trial, const char *name));

#define FOR_EACH_STEP(step, trial)                                                                           \
  for (Step * (step) = (trial)->steps; (step) < (trial)->steps + (trial)->step_count; (step)++)
