/* Loading the kernels of an operation that has nothing to tune. */
#pragma once

#include "autotune/operation.h"

/* The problem's parameters are formatted as "NAME=VALUE ...". `modules` gets one for each request. */
j3d_status fixed_load(j3d_context *context, const Operation *operation, const Module *modules[MAX_REQUESTS],
                      const char *format, ...) PRINTF_LIKE(4);
