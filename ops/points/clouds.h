/* The clouds of a call, as kernels take them. */
#pragma once

#include <inttypes.h>

#include "ops/core/plan.h"
#include "templates/points/clouds.h"

/* `what` names the rows. */
static inline j3d_status clouds_of(int64_t count, int64_t rows, const j3d_tensor *offsets, const char *what,
                                   Clouds *clouds) {
  *clouds = (Clouds){offsets->data, (int)count, (int)rows, (int)(rows / count)};
  REQUIRE(offsets->data || rows % count == 0, "%" PRId64 " %s do not make %" PRId64 " equal clouds", rows,
          what, count);
  return J3D_OK;
}

/* The blocks that give a wave to each of `items`, and at least one. */
static inline int64_t blocks_of_waves(const j3d_run *run, const Module *module, int kernel, int64_t items) {
  return blocks_for(module, kernel, max_i64(items, 1) * run->context->target.wave);
}
