/* For an operation of one template, whose kernels take their calls as they are. */
#pragma once

#include "ops/core/binding.h"

#define LAUNCH_CALL(run, kernel, threads, call)                                                              \
  LAUNCH_CHAINED((run)->context, run_modules(run)[0], kernel,                                                \
                 blocks_for(run_modules(run)[0], kernel, threads), *(call), (run)->stream)
