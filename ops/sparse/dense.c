/* Converting to and from dense tensors. */
#include <inttypes.h>

#include <jit3d/ops/dense.h>

#include "ops/common/scan.h"
#include "ops/sparse/features.h"
#include "templates/sparse/from_dense.h"
#include "templates/sparse/to_dense.h"

enum { TO_DENSE, FROM_DENSE = TO_DENSE + 2, SCAN = FROM_DENSE + 2, REQUESTS };

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  *count = REQUESTS;
  TRY(request_both_alignments("sparse/to_dense", problem, &requests[TO_DENSE]));
  TRY(request_both_alignments("sparse/from_dense", problem, &requests[FROM_DENSE]));
  return scan_request(false, &requests[SCAN]);
}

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

/* All four operators begin with the grid. */
static j3d_status grid_of(const j3d_run *run, Grid *grid) {
  const j3d_to_dense_call *call = run->call;
  TRY(grid_make(call->batch, &call->shape, grid));
  REQUIRE(grid_cells(grid) <= INT32_MAX,
          "the batch has %" PRId64 " cells, but a dense tensor must have fewer than 2^31", grid_cells(grid));
  return J3D_OK;
}

static Layout layout_of(const j3d_run *run, const Grid *grid) {
  return lay_out(((const j3d_call *)run->call)->workspace.data, grid_cells(grid));
}

static j3d_status measure(const j3d_run *run) {
  Grid grid;
  TRY(grid_of(run, &grid));
  ((j3d_call *)run->call)->workspace.bytes = lay_out(NULL, grid_cells(&grid)).bytes;
  return J3D_OK;
}

/* Rows on their way to or from their cells. */
typedef struct {
  const j3d_tensor *coords, *features, *dense;
  bool channels_first;
  const Module *module;
  ToDenseArgs args;
} Transfer;

static j3d_status open_transfer(const j3d_run *run, Transfer *transfer) {
  ToDenseArgs *args = &transfer->args;
  const j3d_tensor *by_rows[] = {transfer->features, transfer->channels_first ? NULL : transfer->dense, NULL};
  transfer->module = module_for_features(run, TO_DENSE, by_rows);
  *args = (ToDenseArgs){.sites = site_list_of(transfer->coords),
                        .features = matrix_of(transfer->features),
                        .dense = matrix_of(transfer->dense),
                        .fault = run->context->fault};
  args->has_aligned_planes = ((uintptr_t)args->dense.data | args->dense.stride_bytes) % 16 == 0;
  TRY(grid_of(run, &args->grid));
  args->volume = (int)(grid_cells(&args->grid) / args->grid.extent[0]);
  return J3D_OK;
}

static j3d_status claim_cells(const j3d_run *run, Transfer *transfer) {
  ToDenseArgs *args = &transfer->args;
  TRY(open_transfer(run, transfer));
  args->owners = layout_of(run, &args->grid).per_cell;
  TRY(j3d_fill(run->context, args->owners, 0xff, grid_cells(&args->grid) * sizeof(int), run->stream));
  return LAUNCH(run->context, transfer->module, DENSE_CLAIM_CELLS,
                blocks_for_any(transfer->module, DENSE_CLAIM_CELLS, args->sites.capacity), *args,
                run->stream);
}

static j3d_status scatter(const j3d_run *run, Transfer *transfer) {
  const int64_t chunks = chunks_per_row(transfer->features);
  TRY(claim_cells(run, transfer));
  if (!transfer->channels_first)
    return LAUNCH_OVER(run, transfer->module, DENSE_WRITE_ROWS, transfer->dense->rows * chunks,
                       transfer->args);
  const int64_t lanes =
      transfer->args.grid.extent[0] * round_up(chunks_per_row(transfer->dense), run->context->target.wave);
  return LAUNCH_OVER(run, transfer->module, DENSE_WRITE_PLANES, lanes * chunks, transfer->args);
}

static j3d_status to_dense(const j3d_run *run) {
  const j3d_to_dense_call *call = run->call;
  return scatter(
      run, &(Transfer){&call->coords, &call->features, &call->dense, .channels_first = call->channels_first});
}

static j3d_status from_dense_backward(const j3d_run *run) {
  const j3d_from_dense_backward_call *call = run->call;
  return scatter(run, &(Transfer){&call->coords, &call->grad_features, .dense = &call->grad_dense});
}

static j3d_status to_dense_backward(const j3d_run *run) {
  const j3d_to_dense_backward_call *call = run->call;
  Transfer transfer = {&call->coords, &call->grad_features, &call->grad_dense,
                       .channels_first = call->channels_first};
  TRY(claim_cells(run, &transfer));
  const int kernel = call->channels_first ? DENSE_READ_PLANES : DENSE_READ_ROWS;
  const int64_t lanes = round_up(call->sites, run->context->target.wave);
  return LAUNCH_OVER(run, transfer.module, kernel, lanes * chunks_per_row(transfer.features), transfer.args);
}

static j3d_status list_sites(const j3d_run *run, const Grid *grid) {
  const j3d_from_dense_call *call = run->call;
  const int64_t cells = call->dense.rows;
  const Layout layout = layout_of(run, grid);
  const Module *module =
      module_for_features(run, FROM_DENSE, (const j3d_tensor *[]){&call->features, &call->dense, NULL});
  const FromDenseArgs args = {.grid = *grid,
                              .dense = matrix_of(&call->dense),
                              .coords = matrix_of(&call->coords),
                              .ranks = layout.per_cell,
                              .tile_sites = layout.tile_sites,
                              .total = layout.total,
                              .count = call->count.data,
                              .uncapped_count = call->uncapped_count.data,
                              .fault = run->context->fault,
                              .cells = (int)cells,
                              .capacity = (int)call->capacity};
  const ScanJob scan = {.values = layout.tile_sites,
                        .sums = layout.tile_sites,
                        .total = layout.total,
                        .capacity = ceil_div(cells, TILE_CELLS),
                        .workspace = layout.scan_workspace};
  TRY(LAUNCH_OVER(run, module, DENSE_RANK_CELLS, cells, args));
  TRY(scan_exclusive(run->context, run_modules(run)[SCAN], &scan, run->stream));
  return LAUNCH_OVER(run, module, DENSE_LIST_SITES, cells, args);
}

static j3d_status from_dense(const j3d_run *run) {
  const j3d_from_dense_call *call = run->call;
  Transfer transfer = {&call->coords, &call->features, .dense = &call->dense};
  TRY(open_transfer(run, &transfer));
  TRY(list_sites(run, &transfer.args.grid));
  transfer.args.sites.device_rows = call->count.data;
  return LAUNCH_OVER(run, transfer.module, DENSE_READ_ROWS, call->capacity * chunks_per_row(&call->features),
                     transfer.args);
}

j3d_hook to_dense_reference, to_dense_backward_reference, from_dense_reference, from_dense_backward_reference;

const Implementation dense_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(to_dense), to_dense, measure, .reference = to_dense_reference},
                               {HOOKS_OF(to_dense_backward), to_dense_backward, measure,
                                .reference = to_dense_backward_reference},
                               {HOOKS_OF(from_dense), from_dense, measure, .reference = from_dense_reference},
                               {HOOKS_OF(from_dense_backward), from_dense_backward, measure,
                                .reference = from_dense_backward_reference},
                               {0}},
    .list_requests = list_requests,
};
