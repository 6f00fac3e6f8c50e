/* Ranges in the NVTX domain "jit3d", for a profiler that has named itself in NVTX_INJECTION64_PATH. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"

/* True until the first range has found that there is no profiler. */
extern atomic_bool trace_is_wanted;

/* Gives whether it opened a range. */
bool trace_push(const char *format, ...) PRINTF_LIKE(1);
void trace_pop(void);

static inline void trace_leave(const bool *is_open) {
  if (*is_open)
    trace_pop();
}

/* A range, named as by printf, from here to the end of the block. Without a profiler it costs one branch. */
#define TRACE(...)                                                                                           \
  __attribute__((cleanup(trace_leave), unused)) const bool range_is_open =                                   \
      __builtin_expect(atomic_load_explicit(&trace_is_wanted, memory_order_relaxed), false) &&               \
      trace_push(__VA_ARGS__)

#define TRACE_CALL() TRACE("%s", __func__)
