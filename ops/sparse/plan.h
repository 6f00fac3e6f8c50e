/* The plan of a sparse-tensor operator, and what the operators' calls share. */
#pragma once

#include <jit3d/sparse.h>

#include "autotune/operation.h"
#include "ops/spconv/grid.h"
#include "templates/sparse/matrix.h"

extern const Operation GLOBAL_POOL, DENSE_CONVERSION, SPARSE_ADD;

struct j3d_sparse_plan {
  j3d_context *context;
  j3d_sparse_desc desc;
  const Module *modules[MAX_REQUESTS];
};

/* Each operator's answer to j3d_sparse_workspace_bytes. */
size_t global_pool_workspace_bytes(const j3d_sparse_plan *plan, int64_t sites, const Grid *grid);
j3d_status dense_workspace_bytes(const Grid *grid, size_t *bytes);
size_t add_workspace_bytes(int64_t sites);

/* Two requests for a template that includes sparse/features.cuh: for aligned rows, and then for any. */
j3d_status request_both_alignments(const char *name, const Params *problem, Request requests[2]);

/* Of the pair of modules at `first`, the one for these features. The list ends with NULL. */
const Module *module_for_features(const j3d_sparse_plan *plan, int first, const j3d_tensor *const *features);

/* `call` is the public function, for the message. */
j3d_status check_plan_kind(const j3d_sparse_plan *plan, const Operation *operation, const char *call);

j3d_status check_sparse(const j3d_sparse_plan *plan, const char *coords_name, const char *features_name,
                        const j3d_sparse_tensor *tensor, SiteList *sites);
#define CHECK_SPARSE(plan, args, field, sites)                                                               \
  check_sparse(plan, #field ".coords", #field ".features", &(args).field, sites)

j3d_status check_features(const j3d_sparse_plan *plan, const char *name, const j3d_tensor *tensor,
                          int64_t rows);

static inline j3d_status check_workspace(const void *workspace, size_t bytes, size_t needed) {
  return buffer_check("workspace", workspace, bytes, needed, "j3d_sparse_workspace_bytes");
}

static inline Matrix matrix_of(const j3d_tensor *tensor) {
  return (Matrix){tensor->data, (unsigned)tensor_stride_bytes(tensor)};
}

static inline int64_t chunks_per_row(const j3d_sparse_plan *plan) {
  return chunks_for(plan->desc.dtype, plan->desc.channels);
}

/* At least one block, for the thread that checks or writes a count. */
static inline int64_t blocks_for_any(const Module *module, int kernel, int64_t items) {
  return blocks_for(module, kernel, max_i64(items, 1));
}

/* A chained launch with a thread for each of `items`. */
#define LAUNCH_OVER(plan, module, kernel, items, arguments, stream)                                          \
  LAUNCH_CHAINED((plan)->context, module, kernel, blocks_for_any(module, kernel, items), arguments, stream)
