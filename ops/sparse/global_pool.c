/* Global maximum and average pooling. */
#include "templates/sparse/global_pool.h"

#include <jit3d/ops/global_pool.h>

#include "ops/sparse/grouping.h"

enum { OWN, GROUPING = OWN + 2, REQUESTS = GROUPING + GROUPING_REQUESTS };

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  *count = REQUESTS;
  TRY(request_both_alignments("sparse/global_pool", problem, &requests[OWN]));
  return grouping_requests(problem, &requests[GROUPING]);
}

static int64_t piece_count(const j3d_global_pool_call *call) {
  return call->sites / PIECE_ROWS + call->batch;
}

typedef struct {
  GroupingSpace grouping;
  int *starts;
  Partial *partials;
  size_t bytes;
} Layout;

static Layout lay_out(const j3d_run *run, void *workspace) {
  const j3d_global_pool_call *call = run->call;
  const j3d_global_pool_problem *problem = run->problem;
  Arena arena = {workspace, 0};
  Layout layout = {.grouping = grouping_lay_out(&arena, call->sites)};
  layout.starts = arena_take(&arena, call->batch + 1, sizeof(int));
  layout.partials = arena_take(&arena, piece_count(call) * problem->channels, sizeof(Partial));
  layout.bytes = arena.used;
  return layout;
}

static j3d_status measure(const j3d_run *run) {
  j3d_global_pool_call *call = run->call;
  call->head.workspace.bytes = lay_out(run, NULL).bytes;
  return grid_make(call->batch, &call->shape, &(Grid){0});
}

static j3d_status forward(const j3d_run *run) {
  const j3d_global_pool_call *call = run->call;
  const Layout layout = lay_out(run, call->head.workspace.data);
  const Module *module =
      module_for_features(run, OWN, (const j3d_tensor *[]){&call->features, &call->pooled, NULL});
  GlobalPoolArgs args = {.sites = site_list_of(&call->coords),
                         .features = matrix_of(&call->features),
                         .pooled = matrix_of(&call->pooled),
                         .tallies = matrix_of(call->counts.data ? &call->counts : &call->argmax),
                         .partials = layout.partials,
                         .fault = run->context->fault};
  TRY(grid_make(call->batch, &call->shape, &args.grid));
  const GroupingJob job = {
      .lists = {args.sites}, .grid = args.grid, .by_sample = true, .space = layout.grouping};
  TRY(group_rows(run->context, run_modules(run) + GROUPING, &job, run->stream, &args.grouped));
  if (call->batch > 1) {
    args.starts = layout.starts;
    TRY(LAUNCH_OVER(run, module, GLOBAL_POOL_FIND_STARTS, call->sites + 1, args));
  }
  TRY(LAUNCH_CHAINED(run->context, module, GLOBAL_POOL_PIECES,
                     piece_count(call) * ceil_div(chunks_per_row(&call->pooled), PIECE_CHUNKS), args,
                     run->stream));
  return LAUNCH_CHAINED(run->context, module, GLOBAL_POOL_FINISH,
                        call->batch * ceil_div(call->pooled.cols, FINISH_CHANNELS), args, run->stream);
}

static j3d_status backward(const j3d_run *run) {
  const j3d_global_pool_backward_call *call = run->call;
  const Module *module =
      module_for_features(run, OWN, (const j3d_tensor *[]){&call->grad_features, &call->grad_pooled, NULL});
  GlobalPoolArgs args = {.sites = site_list_of(&call->coords),
                         .features = matrix_of(&call->grad_features),
                         .pooled = matrix_of(&call->grad_pooled),
                         .tallies = matrix_of(call->counts.data ? &call->counts : &call->argmax),
                         .fault = run->context->fault};
  TRY(grid_make(call->batch, &call->shape, &args.grid));
  return LAUNCH_OVER(run, module, GLOBAL_POOL_BACKWARD, call->sites * chunks_per_row(&call->grad_pooled),
                     args);
}

j3d_hook global_pool_reference, global_pool_backward_reference;

const Implementation global_pool_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(global_pool), forward, measure, .reference = global_pool_reference},
            {HOOKS_OF(global_pool_backward), backward, .reference = global_pool_backward_reference},
            {0}},
    .list_requests = list_requests,
};
