#include "ops/sparse/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ops/common/fixed.h"

static const Operation *operation_of(j3d_sparse_kind kind) {
  return kind == J3D_SPARSE_ADD ? &SPARSE_ADD : kind == J3D_SPARSE_DENSE ? &DENSE_CONVERSION : &GLOBAL_POOL;
}

j3d_status j3d_sparse_plan_create(j3d_context *context, const j3d_sparse_desc *desc, j3d_sparse_plan **plan) {
  REQUIRE_POINTER(plan);
  *plan = NULL;
  j3d_sparse_plan made = {.context = context};
  TRY(READ_SIZED(j3d_sparse_desc, &made.desc, desc));
  const j3d_sparse_kind kind = made.desc.kind;
  REQUIRE(kind >= J3D_SPARSE_GLOBAL_MAX && kind <= J3D_SPARSE_ADD, "kind is %d, which is no j3d_sparse_kind",
          (int)kind);
  TRY(fixed_load(context, operation_of(kind), made.modules, "dtype=%s channels=%d dims=%d%s",
                 j3d_dtype_name(made.desc.dtype), made.desc.channels, made.desc.dims,
                 kind == J3D_SPARSE_GLOBAL_AVERAGE ? " average=1" : ""));
  *plan = malloc(sizeof made);
  if (!*plan)
    return OUT_OF_MEMORY();
  **plan = made;
  return J3D_OK;
}

void j3d_sparse_plan_destroy(j3d_sparse_plan *plan) { free(plan); }

j3d_status j3d_sparse_workspace_bytes(const j3d_sparse_plan *plan, int64_t sites, int32_t batch,
                                      const int32_t *shape, size_t *bytes) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(shape);
  REQUIRE_POINTER(bytes);
  const bool is_sum = plan->desc.kind == J3D_SPARSE_ADD;
  REQUIRE(sites >= 0 && sites <= (int64_t)MAX_SITES * (is_sum ? 2 : 1),
          "sites is %" PRId64 ", but each tensor may have 0 to 2^28", sites);
  Grid grid;
  TRY(grid_make(plan->desc.dims, batch, shape, &grid));
  if (plan->desc.kind == J3D_SPARSE_DENSE)
    return dense_workspace_bytes(&grid, bytes);
  *bytes = is_sum ? add_workspace_bytes(sites) : global_pool_workspace_bytes(plan, sites, &grid);
  return J3D_OK;
}

j3d_status request_both_alignments(const char *name, const Params *problem, Request requests[2]) {
  for (int i = 0; i < 2; i++) {
    requests[i] = (Request){0};
    FORMAT(requests[i].name, "%s", name);
    TRY(params_add(&requests[i].params, "Element=%s CHANNELS=%s DIMS=%s ALIGNED=%d",
                   params_get(problem, "dtype"), params_get(problem, "channels"), params_get(problem, "dims"),
                   i == 0));
  }
  return J3D_OK;
}

const Module *module_for_features(const j3d_sparse_plan *plan, int first, const j3d_tensor *const *features) {
  for (; *features; features++)
    if (!tensor_is_aligned(*features, plan->desc.channels))
      return plan->modules[first + 1];
  return plan->modules[first];
}

j3d_status check_plan_kind(const j3d_sparse_plan *plan, const Operation *operation, const char *call) {
  REQUIRE(plan, "%s: `plan` is NULL", call);
  REQUIRE(operation_of(plan->desc.kind) == operation, "%s needs a plan for %s, but this one is for %s", call,
          operation->name, operation_of(plan->desc.kind)->name);
  return J3D_OK;
}

j3d_status check_sparse(const j3d_sparse_plan *plan, const char *coords_name, const char *features_name,
                        const j3d_sparse_tensor *tensor, SiteList *sites) {
  TRY(site_list_make(coords_name, &tensor->coords, plan->desc.dims, sites));
  return check_features(plan, features_name, &tensor->features, tensor->coords.rows);
}

j3d_status check_features(const j3d_sparse_plan *plan, const char *name, const j3d_tensor *tensor,
                          int64_t rows) {
  return tensor_check(name, tensor, plan->desc.dtype, rows, plan->desc.channels);
}
