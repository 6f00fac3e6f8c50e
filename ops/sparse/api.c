/* jit3d/sparse.h */
#include <inttypes.h>

#include <jit3d/ops/dense.h>
#include <jit3d/ops/global_pool.h>
#include <jit3d/ops/sparse_add.h>
#include <jit3d/sparse.h>

#include "ops/core/binding.h"
#include "ops/spconv/grid.h"
#include "runtime/trace.h"

j3d_status j3d_sparse_plan_create(j3d_context *context, const j3d_sparse_desc *desc, j3d_sparse_plan **plan) {
  j3d_sparse_desc known;
  Problem problem;
  TRY(READ_DESCRIPTION(j3d_sparse_desc, &known, desc, plan));
  const j3d_sparse_kind kind = known.kind;
  REQUIRE(kind >= J3D_SPARSE_GLOBAL_MAX && kind <= J3D_SPARSE_ADD, "kind is %d, which is no j3d_sparse_kind",
          (int)kind);
  TRY(problem_of(kind == J3D_SPARSE_ADD     ? "sparse_add"
                 : kind == J3D_SPARSE_DENSE ? "dense"
                                            : "global_pool",
                 &problem, "dtype=%s channels=%d dims=%d%s", j3d_dtype_name(known.dtype), known.channels,
                 known.dims, kind == J3D_SPARSE_GLOBAL_AVERAGE ? " average=1" : ""));
  return TYPED_PLAN_CREATE(context, &problem, &ANY_SIZE, &known, plan);
}

void j3d_sparse_plan_destroy(j3d_sparse_plan *plan) { j3d_operation_plan_destroy(untyped(plan)); }

static const j3d_sparse_desc *described(const j3d_sparse_plan *plan) { return untyped(plan)->description; }

#define GRID_OF(args) .batch = (args).batch, .shape = integers_of(described(plan)->dims, (args).shape)

j3d_status j3d_sparse_workspace_bytes(const j3d_sparse_plan *plan, int64_t sites, int32_t batch,
                                      const int32_t *shape, size_t *bytes) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(shape);
  const j3d_sparse_kind kind = described(plan)->kind;
  REQUIRE(sites >= 0 && sites <= (kind == J3D_SPARSE_ADD ? 2 : 1) << 28,
          "sites is %" PRId64 ", but each tensor may have 0 to 2^28", sites);
  const struct {
    int32_t batch;
    const int32_t *shape;
  } grid = {batch, shape};
  j3d_global_pool_call pool = {BARE_HEAD(global_pool), GRID_OF(grid), .sites = sites};
  j3d_to_dense_call dense = {BARE_HEAD(to_dense), GRID_OF(grid), .sites = sites};
  j3d_sparse_add_call add = {BARE_HEAD(sparse_add), GRID_OF(grid), .a_sites = sites - sites / 2,
                             .b_sites = sites / 2};
  return op_workspace_bytes(untyped(plan),
                            kind == J3D_SPARSE_ADD     ? &add.head
                            : kind == J3D_SPARSE_DENSE ? &dense.head
                                                       : &pool.head,
                            bytes);
}

static j3d_status check_plan(const j3d_sparse_plan *plan, const char *operation, const char *call) {
  REQUIRE(plan, "%s: `plan` is NULL", call);
  const char *planned = plan_declaration(untyped(plan))->name;
  REQUIRE(same(planned, operation), "%s needs a plan for %s, but this one is for %s", call, operation,
          planned);
  return J3D_OK;
}

/* How each of the calls below begins. */
#define READ_ARGS(type, operation)                                                                           \
  TRACE_CALL();                                                                                              \
  type known;                                                                                                \
  TRY(check_plan(plan, operation, __func__));                                                                \
  TRY(READ_SIZED(type, &known, args))

static const Spelling ONE_TENSOR[] = {{"workspace", .query = "j3d_sparse_workspace_bytes"},
                                      {"coords", .typed = "sparse.coords"},
                                      {"capacity", .typed = "sparse.coords.rows"},
                                      {"features", .typed = "sparse.features"},
                                      {"grad_features", .typed = "sparse.features"},
                                      {"grad_pooled", .typed = "pooled"},
                                      {"grad_dense", .typed = "dense"},
                                      {0}};

static const Spelling ADDITION[] = {{"workspace", .query = "j3d_sparse_workspace_bytes"},
                                    {"a_coords", .typed = "a.coords"},
                                    {"a_features", .typed = "a.features"},
                                    {"b_coords", .typed = "b.coords"},
                                    {"b_features", .typed = "b.features"},
                                    {"capacity", .typed = "sum.coords.rows"},
                                    {"coords", .typed = "sum.coords"},
                                    {"features", .typed = "sum.features"},
                                    {0}};

static const Spelling ADDITION_BACKWARD[] = {{"grad_features", .typed = "sum_gradient"},
                                             {"a_places", .typed = "places"},
                                             {"grad_a_features", .typed = "gradient"},
                                             {0}};

j3d_status j3d_global_pool(const j3d_sparse_plan *plan, const j3d_global_pool_args *args, j3d_stream stream) {
  READ_ARGS(j3d_global_pool_args, "global_pool");
  const j3d_global_pool_call call = {CALL_HEAD(global_pool, known), GRID_OF(known),
                                     .coords = known.sparse.coords, .features = known.sparse.features,
                                     .pooled = known.pooled,        .argmax = known.argmax,
                                     .counts = known.counts};
  return op_run(untyped(plan), &call.head, stream, SPELT(ONE_TENSOR));
}

j3d_status j3d_global_pool_backward(const j3d_sparse_plan *plan, const j3d_global_pool_args *args,
                                    j3d_stream stream) {
  READ_ARGS(j3d_global_pool_args, "global_pool");
  const j3d_global_pool_backward_call call = {BARE_HEAD(global_pool_backward),
                                              GRID_OF(known),
                                              .coords = known.sparse.coords,
                                              .argmax = known.argmax,
                                              .counts = known.counts,
                                              .grad_pooled = known.pooled,
                                              .grad_features = known.sparse.features};
  return op_run(untyped(plan), &call.head, stream, SPELT(ONE_TENSOR));
}

j3d_status j3d_to_dense(const j3d_sparse_plan *plan, const j3d_dense_args *args, j3d_stream stream) {
  READ_ARGS(j3d_dense_args, "dense");
  const j3d_to_dense_call call = {CALL_HEAD(to_dense, known),
                                  GRID_OF(known),
                                  .channels_first = !!known.channels_first,
                                  .coords = known.sparse.coords,
                                  .features = known.sparse.features,
                                  .dense = known.dense};
  return op_run(untyped(plan), &call.head, stream, SPELT(ONE_TENSOR));
}

j3d_status j3d_to_dense_backward(const j3d_sparse_plan *plan, const j3d_dense_args *args, j3d_stream stream) {
  READ_ARGS(j3d_dense_args, "dense");
  const j3d_to_dense_backward_call call = {CALL_HEAD(to_dense_backward, known),
                                           GRID_OF(known),
                                           .channels_first = !!known.channels_first,
                                           .coords = known.sparse.coords,
                                           .grad_dense = known.dense,
                                           .grad_features = known.sparse.features};
  return op_run(untyped(plan), &call.head, stream, SPELT(ONE_TENSOR));
}

j3d_status j3d_from_dense(const j3d_sparse_plan *plan, const j3d_dense_args *args, j3d_stream stream) {
  READ_ARGS(j3d_dense_args, "dense");
  REQUIRE(!known.channels_first, "channels_first is %d, but j3d_from_dense takes channels last",
          known.channels_first);
  const j3d_from_dense_call call = {CALL_HEAD(from_dense, known),
                                    GRID_OF(known),
                                    .capacity = known.sparse.coords.rows,
                                    .dense = known.dense,
                                    .coords = known.sparse.coords,
                                    .features = known.sparse.features,
                                    .count = column_at(known.count, J3D_I32, 1)};
  return op_run(untyped(plan), &call.head, stream, SPELT(ONE_TENSOR));
}

j3d_status j3d_sparse_add(const j3d_sparse_plan *plan, const j3d_sparse_add_args *args, j3d_stream stream) {
  READ_ARGS(j3d_sparse_add_args, "sparse_add");
  const j3d_sparse_add_call call = {
      CALL_HEAD(sparse_add, known),      GRID_OF(known),
      .a_coords = known.a.coords,        .a_features = known.a.features,
      .b_coords = known.b.coords,        .b_features = known.b.features,
      .capacity = known.sum.coords.rows, .coords = known.sum.coords,
      .features = known.sum.features,    .count = column_at(known.count, J3D_I32, 1),
      .a_places = known.a_places,        .b_places = known.b_places};
  return op_run(untyped(plan), &call.head, stream, SPELT(ADDITION));
}

j3d_status j3d_sparse_add_backward(const j3d_sparse_plan *plan, const j3d_sparse_add_backward_args *args,
                                   j3d_stream stream) {
  READ_ARGS(j3d_sparse_add_backward_args, "sparse_add");
  REQUIRE(tensor_is_given(&known.gradient), "`gradient` is missing");
  const j3d_sparse_add_backward_call call = {BARE_HEAD(sparse_add_backward),
                                             .grad_features = known.sum_gradient, .a_places = known.places,
                                             .grad_a_features = known.gradient};
  return op_run(untyped(plan), &call.head, stream, SPELT(ADDITION_BACKWARD));
}
