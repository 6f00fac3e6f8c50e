/* What the operators on sparse tensors share: templates that include sparse/features.cuh. */
#pragma once

#include "ops/core/plan.h"
#include "ops/spconv/grid.h"
#include "templates/sparse/matrix.h"

/* Two requests for such a template: for aligned rows, and then for any. */
static inline j3d_status request_both_alignments(const char *name, const Problem *problem,
                                                 Request requests[2]) {
  for (int i = 0; i < 2; i++) {
    requests[i] = (Request){0};
    FORMAT(requests[i].name, "%s", name);
    TRY(problem_add_parameters(problem, &requests[i]));
    TRY(params_set_number(&requests[i].params, "ALIGNED", i == 0));
  }
  return J3D_OK;
}

/* Of the pair of modules at `first`, the one for these features. The list ends with NULL. */
static inline const Module *module_for_features(const j3d_run *run, int first,
                                                const j3d_tensor *const *features) {
  while (*features && tensor_is_aligned(*features, (*features)->cols))
    features++;
  return run_modules(run)[first + (*features != NULL)];
}

static inline Matrix matrix_of(const j3d_tensor *tensor) {
  return (Matrix){tensor->data, (unsigned)tensor_stride_bytes(tensor)};
}

static inline int64_t chunks_per_row(const j3d_tensor *features) {
  return chunks_for(features->dtype, features->cols);
}

/* At least one block, for the thread that checks or writes a count. */
static inline int64_t blocks_for_any(const Module *module, int kernel, int64_t items) {
  return blocks_for(module, kernel, max_i64(items, 1));
}

/* A chained launch with a thread for each of `items`. */
#define LAUNCH_OVER(run, module, kernel, items, arguments)                                                   \
  LAUNCH_CHAINED((run)->context, module, kernel, blocks_for_any(module, kernel, items), arguments,           \
                 (run)->stream)
