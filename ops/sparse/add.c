/* The sum of two sparse tensors over the union of their sites. */
#include "templates/sparse/add.h"

#include <jit3d/ops/sparse_add.h>

#include "ops/common/scan.h"
#include "ops/sparse/grouping.h"

enum { OWN, GROUPING = OWN + 2, SCAN = GROUPING + GROUPING_REQUESTS, REQUESTS };

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  *count = REQUESTS;
  TRY(request_both_alignments("sparse/add", problem, &requests[OWN]));
  TRY(grouping_requests(problem, &requests[GROUPING]));
  return scan_request(false, &requests[SCAN]);
}

typedef struct {
  GroupingSpace grouping;
  unsigned *firsts;
  unsigned long long *total;
  void *scan_workspace;
  size_t bytes;
} Layout;

static Layout lay_out(void *workspace, int64_t sites) {
  Arena arena = {workspace, 0};
  Layout layout = {.grouping = grouping_lay_out(&arena, sites)};
  layout.firsts = arena_take(&arena, sites, sizeof *layout.firsts);
  layout.total = arena_take(&arena, 1, sizeof *layout.total);
  layout.scan_workspace = arena_take(&arena, (int64_t)scan_workspace_bytes(sites), 1);
  layout.bytes = arena.used;
  return layout;
}

static j3d_status measure(const j3d_run *run) {
  j3d_sparse_add_call *call = run->call;
  call->head.workspace.bytes = lay_out(NULL, call->a_sites + call->b_sites).bytes;
  return grid_make(call->batch, &call->shape, &(Grid){0});
}

static Addend addend_of(const j3d_tensor *coords, const j3d_tensor *features, const j3d_tensor *places) {
  return (Addend){
      .sites = site_list_of(coords), .features = matrix_of(features), .places = matrix_of(places)};
}

static j3d_status forward(const j3d_run *run) {
  const j3d_sparse_add_call *call = run->call;
  const int64_t sites = call->a_sites + call->b_sites;
  const Layout layout = lay_out(call->head.workspace.data, sites);
  const Module *module = module_for_features(
      run, OWN, (const j3d_tensor *[]){&call->a_features, &call->b_features, &call->features, NULL});
  AddArgs args = {.addends = {addend_of(&call->a_coords, &call->a_features, &call->a_places),
                              addend_of(&call->b_coords, &call->b_features, &call->b_places)},
                  .coords = matrix_of(&call->coords),
                  .features = matrix_of(&call->features),
                  .capacity = (int)call->capacity,
                  .count = call->count.data,
                  .uncapped_count = call->uncapped_count.data,
                  .firsts = layout.firsts,
                  .total = layout.total,
                  .fault = run->context->fault};
  GroupingJob job = {.lists = {args.addends[0].sites, args.addends[1].sites}, .space = layout.grouping};
  TRY(grid_make(call->batch, &call->shape, &job.grid));
  TRY(group_rows(run->context, run_modules(run) + GROUPING, &job, run->stream, &args.sorted));
  TRY(LAUNCH_OVER(run, module, ADD_MARK_FIRSTS, sites, args));
  const ScanJob scan = {.values = layout.firsts,
                        .sums = layout.firsts,
                        .total = layout.total,
                        .device_count = args.sorted.count,
                        .capacity = sites,
                        .workspace = layout.scan_workspace};
  TRY(scan_exclusive(run->context, run_modules(run)[SCAN], &scan, run->stream));
  return LAUNCH_OVER(run, module, ADD_SUM_ROWS, sites * chunks_per_row(&call->features), args);
}

static j3d_status gather_gradient(const j3d_run *run, const j3d_tensor *places, const j3d_tensor *gradient) {
  const j3d_tensor *of_sum = &((const j3d_sparse_add_backward_call *)run->call)->grad_features;
  if (!tensor_is_given(gradient))
    return J3D_OK;
  const AddBackwardArgs args = {.sum_gradient = matrix_of(of_sum),
                                .places = matrix_of(places),
                                .gradient = matrix_of(gradient),
                                .device_rows = places->device_rows,
                                .fault = run->context->fault,
                                .capacity = (int)places->rows,
                                .sum_rows = (int)of_sum->rows};
  const Module *module = module_for_features(run, OWN, (const j3d_tensor *[]){of_sum, gradient, NULL});
  return LAUNCH_OVER(run, module, ADD_BACKWARD, places->rows * chunks_per_row(gradient), args);
}

static j3d_status backward(const j3d_run *run) {
  const j3d_sparse_add_backward_call *call = run->call;
  TRY(gather_gradient(run, &call->a_places, &call->grad_a_features));
  return gather_gradient(run, &call->b_places, &call->grad_b_features);
}

j3d_hook sparse_add_reference, sparse_add_backward_reference;

const Implementation sparse_add_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(sparse_add), forward, measure, .reference = sparse_add_reference},
            {HOOKS_OF(sparse_add_backward), backward, .reference = sparse_add_backward_reference},
            {0}},
    .list_requests = list_requests,
};
