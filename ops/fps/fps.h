/* Farthest point sampling: what its typed calls and its launches share. */
#pragma once

#include <jit3d/ops/fps.h>

#include "ops/core/trial.h"

/* Up to so many, taking them one at a time can beat sorting the cloud first. 0 means unknown. */
static inline bool are_few_samples(int64_t samples) { return samples && samples <= 512; }
