/* Converting to and from dense tensors. */
#include <inttypes.h>

#include "ops/common/fields.h"
#include "ops/common/scan.h"
#include "ops/sparse/plan.h"
#include "runtime/trace.h"
#include "templates/sparse/from_dense.h"
#include "templates/sparse/to_dense.h"

enum { TO_DENSE, FROM_DENSE = TO_DENSE + 2, SCAN = FROM_DENSE + 2, REQUESTS };

static const ProblemField FIELDS[] = {DTYPE_FIELD, CHANNELS_FIELD("channels", NULL), DIMS_FIELD};

static j3d_status list_requests(const Params *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  *count = REQUESTS;
  TRY(request_both_alignments("sparse/to_dense", problem, &requests[TO_DENSE]));
  TRY(request_both_alignments("sparse/from_dense", problem, &requests[FROM_DENSE]));
  return scan_request(false, &requests[SCAN]);
}

const Operation DENSE_CONVERSION = {
    .name = "dense",
    .fields = FIELDS,
    .field_count = COUNT_OF(FIELDS),
    .typical_size = 1,
    .largest_size = MAX_SITES,
    .list_requests = list_requests,
};

typedef struct {
  void *per_cell; /* the owners going to dense, and the ranks coming from it */
  unsigned *tile_sites;
  unsigned long long *total;
  void *scan_workspace;
  size_t bytes;
} Layout;

static Layout lay_out(void *workspace, int64_t cells) {
  const int64_t tiles = ceil_div(cells, TILE_CELLS);
  Arena arena = {workspace, 0};
  Layout layout;
  layout.per_cell = arena_take(&arena, cells, sizeof(int));
  layout.tile_sites = arena_take(&arena, tiles, sizeof *layout.tile_sites);
  layout.total = arena_take(&arena, 1, sizeof *layout.total);
  layout.scan_workspace = arena_take(&arena, (int64_t)scan_workspace_bytes(tiles), 1);
  layout.bytes = arena.used;
  return layout;
}

j3d_status dense_workspace_bytes(const Grid *grid, size_t *bytes) {
  const int64_t cells = grid_cells(grid);
  REQUIRE(cells <= INT32_MAX, "the batch has %" PRId64 " cells, but a dense tensor must have fewer than 2^31",
          cells);
  *bytes = lay_out(NULL, cells).bytes;
  return J3D_OK;
}

/* Checks the arguments of any of the three calls. */
static j3d_status bind_arguments(const j3d_sparse_plan *plan, const j3d_dense_args *args,
                                 ToDenseArgs *launch) {
  size_t needed;
  *launch = (ToDenseArgs){.fault = plan->context->fault};
  TRY(CHECK_SPARSE(plan, *args, sparse, &launch->sites));
  TRY(grid_make(plan->desc.dims, args->batch, args->shape, &launch->grid));
  TRY(dense_workspace_bytes(&launch->grid, &needed));
  const int64_t cells = grid_cells(&launch->grid), planes = (int64_t)args->batch * plan->desc.channels;
  launch->volume = (int)(cells / args->batch);
  TRY(args->channels_first ? tensor_check("dense", &args->dense, plan->desc.dtype, planes, launch->volume)
                           : check_features(plan, "dense", &args->dense, cells));
  launch->features = matrix_of(&args->sparse.features);
  launch->dense = matrix_of(&args->dense);
  launch->has_aligned_planes = ((uintptr_t)launch->dense.data | launch->dense.stride_bytes) % 16 == 0;
  TRY(check_workspace(args->workspace, args->workspace_bytes, needed));
  return CHECK_APART(5, TENSOR_OF(args, dense), TENSOR_OF(args, sparse.features),
                     TENSOR_OF(args, sparse.coords), WORKSPACE_OF(args, needed), COUNT_IN(args, count));
}

static const Module *module_for(const j3d_sparse_plan *plan, int first, const j3d_dense_args *args) {
  const j3d_tensor *features[] = {&args->sparse.features, args->channels_first ? NULL : &args->dense, NULL};
  return module_for_features(plan, first, features);
}

static j3d_status claim_cells(const j3d_sparse_plan *plan, const Module *module, void *workspace,
                              ToDenseArgs *launch, j3d_stream stream) {
  const int64_t cells = grid_cells(&launch->grid);
  launch->owners = lay_out(workspace, cells).per_cell;
  TRY(j3d_fill(plan->context, launch->owners, 0xff, cells * sizeof(int), stream));
  return LAUNCH(plan->context, module, DENSE_CLAIM_CELLS,
                blocks_for_any(module, DENSE_CLAIM_CELLS, launch->sites.capacity), *launch, stream);
}

j3d_status j3d_to_dense(const j3d_sparse_plan *plan, const j3d_dense_args *args, j3d_stream stream) {
  TRACE_CALL();
  j3d_dense_args known;
  ToDenseArgs launch;
  TRY(check_plan_kind(plan, &DENSE_CONVERSION, __func__));
  TRY(READ_SIZED(j3d_dense_args, &known, args));
  TRY(bind_arguments(plan, &known, &launch));
  const Module *module = module_for(plan, TO_DENSE, &known);
  TRY(claim_cells(plan, module, known.workspace, &launch, stream));
  if (!known.channels_first)
    return LAUNCH_OVER(plan, module, DENSE_WRITE_ROWS, known.dense.rows * chunks_per_row(plan), launch,
                       stream);
  const int64_t plane_chunks = chunks_for(plan->desc.dtype, launch.volume);
  const int64_t lanes = known.batch * round_up(plane_chunks, plan->context->target.wave);
  return LAUNCH_OVER(plan, module, DENSE_WRITE_PLANES, lanes * chunks_per_row(plan), launch, stream);
}

j3d_status j3d_to_dense_backward(const j3d_sparse_plan *plan, const j3d_dense_args *args, j3d_stream stream) {
  TRACE_CALL();
  j3d_dense_args known;
  ToDenseArgs launch;
  TRY(check_plan_kind(plan, &DENSE_CONVERSION, __func__));
  TRY(READ_SIZED(j3d_dense_args, &known, args));
  TRY(bind_arguments(plan, &known, &launch));
  const Module *module = module_for(plan, TO_DENSE, &known);
  TRY(claim_cells(plan, module, known.workspace, &launch, stream));
  const int kernel = known.channels_first ? DENSE_READ_PLANES : DENSE_READ_ROWS;
  const int64_t lanes = round_up(launch.sites.capacity, plan->context->target.wave);
  return LAUNCH_OVER(plan, module, kernel, lanes * chunks_per_row(plan), launch, stream);
}

static j3d_status list_sites(const j3d_sparse_plan *plan, const j3d_dense_args *args, const Grid *grid,
                             j3d_stream stream) {
  const int64_t cells = args->dense.rows;
  const Layout layout = lay_out(args->workspace, cells);
  const Module *module = module_for(plan, FROM_DENSE, args);
  const FromDenseArgs launch = {.grid = *grid,
                                .dense = matrix_of(&args->dense),
                                .coords = matrix_of(&args->sparse.coords),
                                .ranks = layout.per_cell,
                                .tile_sites = layout.tile_sites,
                                .total = layout.total,
                                .count = args->count,
                                .fault = plan->context->fault,
                                .cells = (int)cells,
                                .capacity = (int)args->sparse.coords.rows};
  const ScanJob scan = {.values = layout.tile_sites,
                        .sums = layout.tile_sites,
                        .total = layout.total,
                        .capacity = ceil_div(cells, TILE_CELLS),
                        .workspace = layout.scan_workspace};
  TRY(LAUNCH_OVER(plan, module, DENSE_RANK_CELLS, cells, launch, stream));
  TRY(scan_exclusive(plan->context, plan->modules[SCAN], &scan, stream));
  return LAUNCH_OVER(plan, module, DENSE_LIST_SITES, cells, launch, stream);
}

j3d_status j3d_from_dense(const j3d_sparse_plan *plan, const j3d_dense_args *args, j3d_stream stream) {
  TRACE_CALL();
  j3d_dense_args known;
  ToDenseArgs gather;
  TRY(check_plan_kind(plan, &DENSE_CONVERSION, __func__));
  TRY(READ_SIZED(j3d_dense_args, &known, args));
  REQUIRE(!known.channels_first, "channels_first is %d, but j3d_from_dense takes channels last",
          known.channels_first);
  TRY(bind_arguments(plan, &known, &gather));
  TRY(check_count_pointer("count", known.count));
  TRY(list_sites(plan, &known, &gather.grid, stream));
  gather.sites.device_rows = known.count;
  const Module *module = module_for(plan, TO_DENSE, &known);
  return LAUNCH_OVER(plan, module, DENSE_READ_ROWS, gather.sites.capacity * chunks_per_row(plan), gather,
                     stream);
}
