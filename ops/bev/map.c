/* A BEV map's memory, and the launches that build it. */
#include "ops/bev/bev.h"
#include "ops/common/sort.h"

enum { MOST_LENGTH_BITS = 8, SHORT_SPAN = 32 };

/* Pieces cost traffic, but a thread's sum must stay a small part of the whole job's time. */
static int64_t longest_span(const j3d_bev_map *map) {
  return max_i64(is_sparse(map) ? 0 : map->points / 8192, SHORT_SPAN);
}

int bev_map_most_contents(const Pooling *pooling, j3d_bev_passes passes) {
  if (passes == J3D_BEV_BACKWARD_ONLY || adds_atomically(pooling))
    return HAS_CELLS;
  return HAS_CELLS | HAS_SPANS | HAS_LIST | (pooling->deterministic ? IS_ORDERED : 0);
}

int bev_map_contents(const Pooling *pooling, j3d_bev_passes passes, int64_t source) {
  const bool by_intervals = source == J3D_BEV_SOURCE_INTERVALS;
  int contents = bev_map_most_contents(pooling, passes);
  if (by_intervals && contents & HAS_LIST)
    contents = (contents & ~HAS_LIST) | IS_ORDERED;
  /* Ranks and the sort need each point's cell on the way. */
  if (passes == J3D_BEV_FORWARD_ONLY && contents & HAS_SPANS &&
      (by_intervals || (source != J3D_BEV_SOURCE_RANKS && !pooling->deterministic)))
    contents &= ~HAS_CELLS;
  return contents;
}

size_t bev_map_lay_out(const j3d_bev_map *map, int contents, BevMap *parts) {
  Arena arena = {map->memory, 0};
  *parts = (BevMap){.length_bits = (int)min_i64(MOST_LENGTH_BITS, 32 - ceil_log2(map->points))};
  parts->longest = (int)min_i64(longest_span(map), (1 << parts->length_bits) - 2);
  /* As if spans were short, so that fewer points never need more room. */
  parts->piece_capacity = (int)(2 * map->points / (min_i64(parts->longest, SHORT_SPAN) + 1));
  parts->pieces = arena_take(&arena, parts->piece_capacity, sizeof *parts->pieces);
  parts->counts = arena_take(&arena, 2, sizeof *parts->counts);
  if (contents & HAS_SPANS) /* after the counts, to be zeroed with them */
    parts->spans = arena_take(&arena, cell_count(map), sizeof *parts->spans);
  if (contents & HAS_CELLS)
    parts->cells = arena_take(&arena, map->points, sizeof *parts->cells);
  if (contents & HAS_LIST)
    parts->list = arena_take(&arena, map->points, sizeof *parts->list);
  return arena.used;
}

static size_t lay_out_counting(void *workspace, int64_t points, BevMapArgs *args) {
  Arena arena = {workspace, 0};
  args->arrivals = arena_take(&arena, round_up(points, MAP_TILE), 2 * sizeof(int32_t));
  args->members = arena_take(&arena, points, sizeof *args->members);
  return arena.used;
}

static size_t lay_out_sorting(void *workspace, int64_t points, SortJob *sort) {
  Arena arena = {workspace, 0};
  sort->sorted_keys = arena_take(&arena, points, sizeof(int32_t));
  sort->workspace = arena_take(&arena, 1, sort_workspace_bytes(sizeof(int32_t), points));
  return arena.used;
}

static int64_t edge_vectors(int64_t ranks) { return ceil_div(ranks, 4L * EDGE_ROWS_A_WORD); }

static size_t listing_bytes(const Pooling *pooling, const j3d_bev_map *map) {
  if (!(bev_map_most_contents(pooling, map->passes) & HAS_LIST))
    return 0;
  return pooling->deterministic ? lay_out_sorting(NULL, map->points, &(SortJob){0})
                                : lay_out_counting(NULL, map->points, &(BevMapArgs){0});
}

/* The runs are checked before the points are listed, so the two share their memory. */
size_t bev_map_workspace_bytes(const Pooling *pooling, const j3d_bev_map *map, bool checks_runs) {
  return max_i64((int64_t)listing_bytes(pooling, map), checks_runs ? 16 * edge_vectors(map->points) : 0);
}

static RowCount row_count_of(const j3d_tensor *tensor) {
  return (RowCount){tensor->device_rows, (int)tensor->rows};
}

static Column column_of(const j3d_tensor *tensor) {
  return (Column){tensor->data, (int)tensor_stride(tensor)};
}

static BevMapArgs describe(const j3d_context *context, const j3d_bev_map_call *source,
                           const j3d_bev_map *map) {
  const bool by_ranks = tensor_is_given(&source->ranks_bev), by_coords = tensor_is_given(&source->coords);
  const j3d_tensor *first = by_ranks ? &source->ranks_bev : by_coords ? &source->coords : &source->positions;
  return (BevMapArgs){
      .coords = column_of(&source->coords),
      .positions = column_of(&source->positions),
      .starts = column_of(&source->starts),
      .lengths = column_of(&source->lengths),
      .ranks_bev = column_of(&source->ranks_bev),
      .ranks_depth = column_of(&source->ranks_depth),
      .ranks_feat = column_of(&source->ranks_feat),
      .rows = row_count_of(first),
      .intervals = row_count_of(&source->starts),
      .fault = context->fault,
      .lower = {(float)source->lower.at[0], (float)source->lower.at[1], (float)source->lower.at[2]},
      .step = {(float)source->step.at[0], (float)source->step.at[1], (float)source->step.at[2]},
      .extents = {map->x, map->y, map->z, map->batch},
      .strides = {map->y_before_x ? 1 : map->y, map->y_before_x ? map->x : 1, map->x * map->y,
                  (int)sample_cells(map)},
      .by_ranks = by_ranks,
      .points = (int)map->points,
      .cell_count = (int)cell_count(map),
      .depths = map->depths,
      .image_pixels = map->height * map->width};
}

typedef struct {
  j3d_context *context;
  const Module *module;
  BevMapArgs args;
  j3d_stream stream;
} Builder;

/* A thread for each of `items`. */
static j3d_status step(const Builder *builder, int kernel, int64_t items) {
  return LAUNCH_CHAINED(builder->context, builder->module, kernel, blocks_for(builder->module, kernel, items),
                        builder->args, builder->stream);
}

/* As many threads as run at once, if `items` can use them. */
static j3d_status looping_step(const Builder *builder, int kernel, int64_t items) {
  return LAUNCH_CHAINED(builder->context, builder->module, kernel,
                        blocks_to_fill(builder->context, builder->module, kernel, items), builder->args,
                        builder->stream);
}

static j3d_status list_by_counting(Builder *builder, void *workspace) {
  BevMapArgs *args = &builder->args;
  const int64_t threads = ceil_div(args->points, MAP_TILE) * builder->module->kernels[MAP_COUNT].threads;
  lay_out_counting(workspace, args->points, args);
  TRY(step(builder, MAP_COUNT, threads));
  TRY(step(builder, MAP_ALLOT, args->cell_count));
  return step(builder, MAP_LIST, threads);
}

/* A dropped point's -1 sorts last. */
static j3d_status list_by_sorting(Builder *builder, const Module *sorting, void *workspace) {
  BevMapArgs *args = &builder->args;
  SortJob sort = {.key_bytes = sizeof(uint32_t),
                  .bits = ceil_log2(args->cell_count + 1L),
                  .keys = args->map.cells,
                  .sorted_values = (uint32_t *)args->map.list,
                  .capacity = args->points};
  lay_out_sorting(workspace, args->points, &sort);
  args->sorted_cells = sort.sorted_keys;
  TRY(sort_pairs(builder->context, sorting, &sort, builder->stream));
  return step(builder, MAP_RUNS, args->points);
}

j3d_status bev_map_build(const Pooling *pooling, const LoadedVariant *variant, const j3d_bev_map_call *source,
                         const j3d_bev_map *map, j3d_stream stream) {
  const bool by_ranks = source_of(source) == J3D_BEV_SOURCE_RANKS,
             by_intervals = source_of(source) == J3D_BEV_SOURCE_INTERVALS;
  Builder builder = {pooling->context, bev_module(pooling, variant, BEV_MAPPING),
                     describe(pooling->context, source, map), stream};
  BevMapArgs *args = &builder.args;
  const int contents = map->contents;
  bev_map_lay_out(map, contents, &args->map);
  if (has_runs_to_check(source)) {
    args->unclaimed_edges = source->head.workspace.data;
    args->edge_vectors = edge_vectors(args->rows.capacity);
  }

  Arena zeroed = {0};
  arena_take(&zeroed, 2, sizeof *args->map.counts);
  arena_take(&zeroed, args->map.spans ? args->cell_count : 0, sizeof *args->map.spans);
  args->zeroed_vectors = (long long)zeroed.used / 16;
  args->unset_vectors = args->map.cells && (by_intervals || by_ranks) ? ceil_div(map->points, 4) : 0;
  if (by_intervals || by_ranks || args->map.spans)
    TRY(looping_step(&builder, MAP_CLEAR, args->zeroed_vectors + args->unset_vectors));

  if (by_intervals) {
    TRY(step(&builder, MAP_INTERVALS, args->intervals.capacity));
    return args->map.cells ? looping_step(&builder, MAP_FINISH_INTERVALS, map->points) : J3D_OK;
  }
  if (by_ranks) {
    TRY(step(&builder, MAP_CLAIM_RUNS, args->intervals.capacity));
    TRY(step(&builder, MAP_RANKS, args->rows.capacity));
  }
  if (contents & HAS_LIST && !pooling->deterministic)
    return list_by_counting(&builder, source->head.workspace.data);
  if (!by_ranks)
    TRY(step(&builder, MAP_LOCATE, map->points));
  return contents & HAS_LIST && map->points
             ? list_by_sorting(&builder, bev_module(pooling, variant, BEV_SORTING),
                               source->head.workspace.data)
             : J3D_OK;
}
