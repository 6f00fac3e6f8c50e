/* Global maximum and average pooling. */
#include "templates/sparse/global_pool.h"

#include "ops/common/fields.h"
#include "ops/sparse/grouping.h"
#include "runtime/trace.h"

enum { OWN, GROUPING = OWN + 2, REQUESTS = GROUPING + GROUPING_REQUESTS };

static const ProblemField FIELDS[] = {DTYPE_FIELD, CHANNELS_FIELD("channels", NULL), DIMS_FIELD,
                                      FLAG_FIELD("average")};

static j3d_status list_requests(const Params *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  *count = REQUESTS;
  TRY(request_both_alignments("sparse/global_pool", problem, &requests[OWN]));
  for (int i = OWN; i < GROUPING; i++)
    TRY(params_set(&requests[i].params, "AVERAGE", params_get(problem, "average")));
  return grouping_requests(problem, &requests[GROUPING]);
}

const Operation GLOBAL_POOL = {
    .name = "global_pool",
    .fields = FIELDS,
    .field_count = COUNT_OF(FIELDS),
    .typical_size = 1,
    .largest_size = MAX_SITES,
    .list_requests = list_requests,
};

static int64_t piece_count(int64_t sites, const Grid *grid) { return sites / PIECE_ROWS + grid->extent[0]; }

typedef struct {
  GroupingSpace grouping;
  int *starts;
  Partial *partials;
  size_t bytes;
} Layout;

static Layout lay_out(const j3d_sparse_plan *plan, void *workspace, int64_t sites, const Grid *grid) {
  Arena arena = {workspace, 0};
  Layout layout = {.grouping = grouping_lay_out(&arena, sites)};
  layout.starts = arena_take(&arena, (int64_t)grid->extent[0] + 1, sizeof(int));
  layout.partials = arena_take(&arena, piece_count(sites, grid) * plan->desc.channels, sizeof(Partial));
  layout.bytes = arena.used;
  return layout;
}

size_t global_pool_workspace_bytes(const j3d_sparse_plan *plan, int64_t sites, const Grid *grid) {
  return lay_out(plan, NULL, sites, grid).bytes;
}

static j3d_status bind_arguments(const j3d_sparse_plan *plan, const j3d_global_pool_args *args,
                                 bool is_backward, GlobalPoolArgs *launch, const Module **module) {
  const bool is_average = plan->desc.kind == J3D_SPARSE_GLOBAL_AVERAGE;
  const j3d_tensor *tallies = is_average ? &args->counts : &args->argmax;
  *launch = (GlobalPoolArgs){.fault = plan->context->fault};
  TRY(CHECK_SPARSE(plan, *args, sparse, &launch->sites));
  TRY(grid_make(plan->desc.dims, args->batch, args->shape, &launch->grid));
  TRY(check_features(plan, "pooled", &args->pooled, args->batch));
  REQUIRE(!tensor_is_given(is_average ? &args->argmax : &args->counts), "`%s` is given, but only %s has it",
          is_average ? "argmax" : "counts", is_average ? "a maximum" : "an average");
  if (is_backward || tensor_is_given(tallies)) {
    TRY(tensor_check(is_average ? "counts" : "argmax", tallies, J3D_I32, args->batch,
                     is_average ? 1 : plan->desc.channels));
    launch->tallies = matrix_of(tallies);
  }
  launch->features = matrix_of(&args->sparse.features);
  launch->pooled = matrix_of(&args->pooled);
  const size_t scratch =
      is_backward ? 0 : global_pool_workspace_bytes(plan, launch->sites.capacity, &launch->grid);
  TRY(check_workspace(args->workspace, args->workspace_bytes, scratch));
  TRY(CHECK_APART(5, TENSOR_OF(args, pooled), TENSOR_OF(args, sparse.features), TENSOR_OF(args, argmax),
                  TENSOR_OF(args, counts), WORKSPACE_OF(args, scratch), TENSOR_OF(args, sparse.coords)));
  *module =
      module_for_features(plan, OWN, (const j3d_tensor *[]){&args->sparse.features, &args->pooled, NULL});
  return J3D_OK;
}

j3d_status j3d_global_pool(const j3d_sparse_plan *plan, const j3d_global_pool_args *args, j3d_stream stream) {
  TRACE_CALL();
  j3d_global_pool_args known;
  GlobalPoolArgs launch;
  const Module *module;
  TRY(check_plan_kind(plan, &GLOBAL_POOL, __func__));
  TRY(READ_SIZED(j3d_global_pool_args, &known, args));
  TRY(bind_arguments(plan, &known, false, &launch, &module));
  const int64_t sites = launch.sites.capacity;
  const Layout layout = lay_out(plan, known.workspace, sites, &launch.grid);

  const GroupingJob job = {
      .lists = {launch.sites}, .grid = launch.grid, .by_sample = true, .space = layout.grouping};
  TRY(group_rows(plan->context, &plan->modules[GROUPING], &job, stream, &launch.grouped));
  launch.partials = layout.partials;
  if (known.batch > 1) {
    launch.starts = layout.starts;
    TRY(LAUNCH_OVER(plan, module, GLOBAL_POOL_FIND_STARTS, sites + 1, launch, stream));
  }
  TRY(LAUNCH_CHAINED(plan->context, module, GLOBAL_POOL_PIECES,
                     piece_count(sites, &launch.grid) * ceil_div(chunks_per_row(plan), PIECE_CHUNKS), launch,
                     stream));
  return LAUNCH_CHAINED(plan->context, module, GLOBAL_POOL_FINISH,
                        known.batch * ceil_div(plan->desc.channels, FINISH_CHANNELS), launch, stream);
}

j3d_status j3d_global_pool_backward(const j3d_sparse_plan *plan, const j3d_global_pool_args *args,
                                    j3d_stream stream) {
  TRACE_CALL();
  j3d_global_pool_args known;
  GlobalPoolArgs launch;
  const Module *module;
  TRY(check_plan_kind(plan, &GLOBAL_POOL, __func__));
  TRY(READ_SIZED(j3d_global_pool_args, &known, args));
  TRY(bind_arguments(plan, &known, true, &launch, &module));
  return LAUNCH_OVER(plan, module, GLOBAL_POOL_BACKWARD, launch.sites.capacity * chunks_per_row(plan), launch,
                     stream);
}
