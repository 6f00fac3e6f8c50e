/* Grouping rows into segments, by their keys or by an index. */
#include "templates/segments/map.h"

#include <jit3d/ops/segment_map.h>

#include "ops/common/sort.h"
#include "ops/core/plan.h"
#include "ops/segments/integers.h"

enum { OWN, SORT, REQUESTS };
enum { KEY_BYTES = 8 };

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)problem;
  (void)variant;
  *count = REQUESTS;
  requests[OWN] = (Request){.name = "segments/map"};
  return sort_request(KEY_BYTES, &requests[SORT]);
}

typedef struct {
  SegmentMapArgs args;
  SortJob sort;
  size_t zeroed_bytes, bytes;
} Layout;

/* Our counters come just before the sort's, so that one fill zeroes both. */
static Layout lay_out(void *workspace, int64_t rows, int bits) {
  Arena arena = {workspace, 0};
  Layout layout = {
      .args.rows = (int)rows,
      .sort = {.key_bytes = KEY_BYTES, .bits = bits, .capacity = rows, .has_zeroed_counters = true}};
  SegmentMapArgs *args = &layout.args;
  args->tallies = arena_take(&arena, 1, sizeof *args->tallies);
  args->tiles = arena_take(&arena, ceil_div(rows, MAP_TILE), sizeof *args->tiles);
  layout.zeroed_bytes = arena.used + sort_counter_bytes(&layout.sort);
  layout.sort.workspace = arena_take(&arena, (int64_t)sort_workspace_bytes(KEY_BYTES, rows), 1);
  layout.sort.keys = args->unsorted_keys = arena_take(&arena, rows, KEY_BYTES);
  layout.sort.sorted_keys = args->sorted_keys = arena_take(&arena, rows, KEY_BYTES);
  layout.sort.sorted_values = args->sorted_rows = arena_take(&arena, rows, sizeof *args->sorted_rows);
  layout.bytes = arena.used;
  return layout;
}

static j3d_status launch_blocks(const j3d_run *run, int kernel, int64_t blocks, const Layout *layout) {
  return LAUNCH_CHAINED(run->context, run_modules(run)[OWN], kernel, blocks, layout->args, run->stream);
}

static j3d_status launch_threads(const j3d_run *run, int kernel, int64_t threads, const Layout *layout) {
  return launch_blocks(run, kernel, blocks_for(run_modules(run)[OWN], kernel, threads), layout);
}

static j3d_status measure_map(const j3d_run *run) {
  j3d_segment_map_call *call = run->call;
  call->head.workspace.bytes = lay_out(NULL, call->rows, 8 * KEY_BYTES).bytes;
  return J3D_OK;
}

static j3d_status map(const j3d_run *run) {
  const j3d_segment_map_call *call = run->call;
  const int64_t tiles = ceil_div(call->rows, MAP_TILE);
  Layout layout = lay_out(call->head.workspace.data, call->rows, 8 * KEY_BYTES);
  layout.args.keys = integer_array_of(&call->keys);
  layout.args.index = integer_array_of(&call->index);
  layout.args.order = integer_array_of(&call->order);
  layout.args.offsets = integer_array_of(&call->offsets);
  layout.args.distinct = integer_array_of(&call->distinct);
  layout.args.counts = integer_array_of(&call->counts);
  layout.args.ranks = integer_array_of(&call->ranks);
  layout.args.count = call->count.data;
  layout.sort.device_bits = (const int32_t *)&layout.args.tallies->bits;
  TRY(j3d_fill(run->context, call->head.workspace.data, 0, layout.zeroed_bytes, run->stream));
  TRY(launch_blocks(run, MAP_TAKE_KEYS, tiles, &layout));
  TRY(sort_pairs(run->context, run_modules(run)[SORT], &layout.sort, run->stream));
  TRY(launch_blocks(run, MAP_NUMBER_RUNS, tiles, &layout));
  return launch_threads(run, MAP_MEASURE_RUNS, call->rows + 1, &layout);
}

static j3d_status measure_order(const j3d_run *run) {
  j3d_segment_order_call *call = run->call;
  call->head.workspace.bytes = lay_out(NULL, call->rows, 8 * KEY_BYTES).bytes;
  return J3D_OK;
}

static j3d_status order(const j3d_run *run) {
  const j3d_segment_order_call *call = run->call;
  const int bits = ceil_log2(max_i64(call->segments, 1) + 1); /* with a key for stray rows */
  Layout layout = lay_out(call->head.workspace.data, call->rows, bits);
  layout.args.index = integer_array_of(&call->index);
  layout.args.order = integer_array_of(&call->order);
  layout.args.offsets = integer_array_of(&call->offsets);
  layout.args.segments = (int)call->segments;
  layout.args.fault = run->context->fault;
  TRY(j3d_fill(run->context, call->head.workspace.data, 0, layout.zeroed_bytes, run->stream));
  TRY(launch_threads(run, MAP_TAKE_INDEX, call->rows, &layout));
  TRY(sort_pairs(run->context, run_modules(run)[SORT], &layout.sort, run->stream));
  return launch_threads(run, MAP_FIND_OFFSETS, max_i64(call->rows, call->segments + 1), &layout);
}

j3d_hook segment_map_reference, segment_order_reference;

const Implementation segment_map_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(segment_map), map, measure_map, .reference = segment_map_reference},
            {HOOKS_OF(segment_order), order, measure_order, .reference = segment_order_reference},
            {0}},
    .list_requests = list_requests,
};
