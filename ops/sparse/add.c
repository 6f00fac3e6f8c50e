/* The sum of two sparse tensors over the union of their sites. */
#include "templates/sparse/add.h"

#include "ops/common/fields.h"
#include "ops/common/scan.h"
#include "ops/sparse/grouping.h"
#include "runtime/trace.h"

enum { OWN, GROUPING = OWN + 2, SCAN = GROUPING + GROUPING_REQUESTS, REQUESTS };

static const ProblemField FIELDS[] = {DTYPE_FIELD, CHANNELS_FIELD("channels", NULL), DIMS_FIELD};

static j3d_status list_requests(const Params *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  *count = REQUESTS;
  TRY(request_both_alignments("sparse/add", problem, &requests[OWN]));
  TRY(grouping_requests(problem, &requests[GROUPING]));
  return scan_request(false, &requests[SCAN]);
}

const Operation SPARSE_ADD = {
    .name = "sparse_add",
    .fields = FIELDS,
    .field_count = COUNT_OF(FIELDS),
    .typical_size = 1,
    .largest_size = MAX_SITES,
    .list_requests = list_requests,
};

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

size_t add_workspace_bytes(int64_t sites) { return lay_out(NULL, sites).bytes; }

static j3d_status bind_addend(const j3d_tensor *features, const char *places_name, const j3d_tensor *places,
                              Addend *addend) {
  addend->features = matrix_of(features);
  if (tensor_is_given(places)) {
    TRY(tensor_check(places_name, places, J3D_I32, features->rows, 1));
    addend->places = matrix_of(places);
  }
  return J3D_OK;
}

static j3d_status bind_arguments(const j3d_sparse_plan *plan, const j3d_sparse_add_args *args,
                                 AddArgs *launch) {
  SiteList sum;
  *launch = (AddArgs){.count = args->count, .fault = plan->context->fault};
  TRY(CHECK_SPARSE(plan, *args, a, &launch->addends[0].sites));
  TRY(CHECK_SPARSE(plan, *args, b, &launch->addends[1].sites));
  TRY(CHECK_SPARSE(plan, *args, sum, &sum));
  TRY(bind_addend(&args->a.features, "a_places", &args->a_places, &launch->addends[0]));
  TRY(bind_addend(&args->b.features, "b_places", &args->b_places, &launch->addends[1]));
  TRY(check_count_pointer("count", args->count));
  launch->coords = matrix_of(&args->sum.coords);
  launch->features = matrix_of(&args->sum.features);
  launch->capacity = sum.capacity;
  return J3D_OK;
}

j3d_status j3d_sparse_add(const j3d_sparse_plan *plan, const j3d_sparse_add_args *args, j3d_stream stream) {
  TRACE_CALL();
  j3d_sparse_add_args known;
  AddArgs launch;
  TRY(check_plan_kind(plan, &SPARSE_ADD, __func__));
  TRY(READ_SIZED(j3d_sparse_add_args, &known, args));
  TRY(bind_arguments(plan, &known, &launch));
  const int64_t sites = known.a.coords.rows + known.b.coords.rows;
  const Layout layout = lay_out(known.workspace, sites);
  GroupingJob job = {.lists = {launch.addends[0].sites, launch.addends[1].sites}, .space = layout.grouping};
  TRY(grid_make(plan->desc.dims, known.batch, known.shape, &job.grid));
  TRY(check_workspace(known.workspace, known.workspace_bytes, layout.bytes));
  TRY(CHECK_APART(
      6, TENSOR_OF(&known, sum.features), TENSOR_OF(&known, sum.coords), COUNT_IN(&known, count),
      TENSOR_OF(&known, a_places), TENSOR_OF(&known, b_places), WORKSPACE_OF(&known, layout.bytes),
      TENSOR_OF(&known, a.features), TENSOR_OF(&known, a.coords), COUNT_IN(&known, a.coords.device_rows),
      TENSOR_OF(&known, b.features), TENSOR_OF(&known, b.coords), COUNT_IN(&known, b.coords.device_rows)));

  const Module *module = module_for_features(
      plan, OWN, (const j3d_tensor *[]){&known.a.features, &known.b.features, &known.sum.features, NULL});
  launch.firsts = layout.firsts;
  launch.total = layout.total;
  TRY(group_rows(plan->context, &plan->modules[GROUPING], &job, stream, &launch.sorted));
  TRY(LAUNCH_OVER(plan, module, ADD_MARK_FIRSTS, sites, launch, stream));
  const ScanJob scan = {.values = layout.firsts,
                        .sums = layout.firsts,
                        .total = layout.total,
                        .device_count = launch.sorted.count,
                        .capacity = sites,
                        .workspace = layout.scan_workspace};
  TRY(scan_exclusive(plan->context, plan->modules[SCAN], &scan, stream));
  return LAUNCH_OVER(plan, module, ADD_SUM_ROWS, sites * chunks_per_row(plan), launch, stream);
}

j3d_status j3d_sparse_add_backward(const j3d_sparse_plan *plan, const j3d_sparse_add_backward_args *args,
                                   j3d_stream stream) {
  TRACE_CALL();
  j3d_sparse_add_backward_args known;
  TRY(check_plan_kind(plan, &SPARSE_ADD, __func__));
  TRY(READ_SIZED(j3d_sparse_add_backward_args, &known, args));
  TRY(check_features(plan, "sum_gradient", &known.sum_gradient, ANY_EXTENT));
  TRY(tensor_check("places", &known.places, J3D_I32, ANY_EXTENT, 1));
  TRY(check_features(plan, "gradient", &known.gradient, known.places.rows));
  TRY(CHECK_APART(1, TENSOR_OF(&known, gradient), TENSOR_OF(&known, sum_gradient),
                  TENSOR_OF(&known, places)));
  const AddBackwardArgs launch = {.sum_gradient = matrix_of(&known.sum_gradient),
                                  .places = matrix_of(&known.places),
                                  .gradient = matrix_of(&known.gradient),
                                  .device_rows = known.places.device_rows,
                                  .fault = plan->context->fault,
                                  .capacity = (int)known.places.rows,
                                  .sum_rows = (int)known.sum_gradient.rows};
  const Module *module =
      module_for_features(plan, OWN, (const j3d_tensor *[]){&known.sum_gradient, &known.gradient, NULL});
  return LAUNCH_OVER(plan, module, ADD_BACKWARD, known.places.rows * chunks_per_row(plan), launch, stream);
}
