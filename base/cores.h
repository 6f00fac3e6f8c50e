/* How many threads or processes are worth starting. */
#pragma once

#include <sched.h>
#include <unistd.h>

#include "base/numbers.h"

/* The cores that this process may run on, which a scheduler or container may make far fewer than all. */
static inline int usable_cores(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                         : (int)max_i64(sysconf(_SC_NPROCESSORS_ONLN), 1);
}
