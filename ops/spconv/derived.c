#include "ops/spconv/derived.h"

#include "ops/common/sort.h"

enum { KEY_BYTES = sizeof(uint32_t) };

static int64_t quad_count(const Map *map, int direction) {
  return map->tables[direction].rows * ceil_div(map->window.taps, 4);
}

/* What is derived only keeps up with the map if both were queued for real, or both in the same graph. */
static j3d_status note_queued(const Map *map, j3d_stream stream, bool *is_queued) {
  uint64_t capture;
  TRY(context_capture_id(map->context, stream, &capture));
  *is_queued = capture == map->capture;
  return J3D_OK;
}

/* Memory that was taken during a capture may belong to its graph, so no other work uses it again. */
static j3d_status leave_others_room(Map *map, j3d_stream stream) {
  const uint64_t before = map->derived_in;
  if (map->extend)
    TRY(context_capture_id(map->context, stream, &map->derived_in));
  if (!before || before == map->derived_in)
    return J3D_OK;
  for (Table *table = map->tables; table <= &map->tables[REVERSE]; table++)
    for (int groups = 0; groups <= MAX_TAP_GROUPS; groups++)
      if (!table->has_order[groups])
        *(groups ? &table->orders[groups] : &table->links) = NULL;
  if (!map->tables[REVERSE].links)
    map->next_duplicate = NULL;
  if (!map->has_pairs)
    map->pair_counts = map->pair_rows[FORWARD] = map->pair_rows[REVERSE] = NULL;
  return J3D_OK;
}

/* A map that grows holds scratch space only while it derives something. */
static j3d_status resize_scratch(Map *map, size_t bytes) {
  j3d_buffer scratch = {map->scratch, bytes};
  if (map->extend)
    TRY(map->extend((j3d_handle *)map, &scratch, true));
  map->scratch = scratch.data;
  return J3D_OK;
}

static size_t lay_out_order(void *scratch, OrderArgs *args, SortJob *sort) {
  Arena arena = {scratch, 0};
  sort->device_count = args->key_count = arena_take(&arena, 1, sizeof(int));
  sort->keys = args->keys = arena_take(&arena, sort->capacity, KEY_BYTES);
  args->entries = arena_take(&arena, sort->capacity, sizeof(int));
  sort->values = (const uint32_t *)args->entries;
  sort->sorted_keys = arena_take(&arena, sort->capacity, KEY_BYTES);
  sort->workspace = args->sort_counters =
      arena_take(&arena, 1, sort_workspace_bytes(KEY_BYTES, sort->capacity));
  return arena.used;
}

size_t order_scratch_bytes(int64_t entries) {
  return lay_out_order(NULL, &(OrderArgs){0}, &(SortJob){.capacity = entries});
}

/* One, two or three passes of the sort. */
static int key_bits(int taps, int groups) {
  const int64_t exact = ceil_div(taps, groups) + ceil_log2(groups);
  return exact <= 8 ? 8 : exact <= 32 ? 16 : 24;
}

static j3d_status make_order(Map *map, int direction, int groups, j3d_stream stream) {
  Table *table = &map->tables[direction];
  TRY(map_make_room(map, (int64_t)table->rows * groups, &table->orders[groups]));
  TRY(resize_scratch(map, order_scratch_bytes((int64_t)table->rows * groups)));
  REQUIRE(map->scratch, "a `lean` map has no room to sort its rows; call conv_prepare with `lean` first");
  j3d_context *context = map->context;
  const Module *module = map->modules[MAP_ORDER];
  OrderArgs args = {.state = &map->state->tables[direction],
                    .table = table->links,
                    .groups = groups,
                    .key_bits = key_bits(map->window.taps, groups)};
  SortJob sort = {.key_bytes = KEY_BYTES,
                  .bits = args.key_bits,
                  .sorted_values = (uint32_t *)table->orders[groups],
                  .capacity = (int64_t)table->rows * groups,
                  .has_zeroed_counters = true};
  lay_out_order(map->scratch, &args, &sort);
  args.sort_counter_bytes = (int64_t)sort_counter_bytes(&sort);
  TRY(LAUNCH_CHAINED(context, module, 0, blocks_for(module, 0, max_i64(table->rows, 1)), args, stream));
  return sort_pairs(context, map->modules[MAP_SORT], &sort, stream);
}

static size_t lay_out_duplicates(void *scratch, SortJob *sort) {
  Arena arena = {scratch, 0};
  sort->sorted_keys = arena_take(&arena, sort->capacity, KEY_BYTES);
  sort->sorted_values = arena_take(&arena, sort->capacity, sizeof(int));
  sort->workspace = arena_take(&arena, 1, sort_workspace_bytes(KEY_BYTES, sort->capacity));
  return arena.used;
}

/* Without duplicates the sort has no keys. */
static j3d_status link_duplicates(Map *map, j3d_stream stream) {
  const Module *module = map->modules[MAP_REVERSE];
  const int64_t rows = map->tables[REVERSE].rows;
  SortJob sort = {.key_bytes = KEY_BYTES,
                  .bits = ceil_log2(max_i64(rows, 2)),
                  .keys = map->first_duplicate,
                  .device_count = &map->state->duplicate_rows,
                  .capacity = rows};
  TRY(map_make_room(map, rows, &map->next_duplicate));
  TRY(resize_scratch(map, lay_out_duplicates(NULL, &sort)));
  lay_out_duplicates(map->scratch, &sort);
  const DuplicateArgs args = {.state = map->state,
                              .forward = map->tables[FORWARD].links,
                              .sorted_firsts = sort.sorted_keys,
                              .sorted_rows = (const int *)sort.sorted_values,
                              .next_duplicate = map->next_duplicate,
                              .duplicate_table = map->tables[REVERSE].links,
                              .centre = window_centre(&map->window)};
  TRY(sort_pairs(map->context, map->modules[MAP_SORT], &sort, stream));
  return LAUNCH_CHAINED(map->context, module, 0, blocks_for(module, 0, max_i64(rows, 1)), args, stream);
}

static j3d_status reverse_links(const Map *map, j3d_stream stream) {
  j3d_context *context = map->context;
  const Module *module = map->modules[MAP_REVERSE];
  const ReverseArgs args = {map->state, map->tables[FORWARD].links, map->tables[REVERSE].links};
  TRY(LAUNCH_CHAINED(context, module, REVERSE_CLEAR,
                     blocks_to_fill(context, module, REVERSE_CLEAR, quad_count(map, REVERSE)), args, stream));
  return LAUNCH_CHAINED(context, module, REVERSE_SCATTER,
                        blocks_for(module, REVERSE_SCATTER, quad_count(map, FORWARD)), args, stream);
}

j3d_status derive_table(Map *map, int direction, int groups, j3d_stream stream) {
  bool *has_order = map->tables[direction].has_order;
  if (has_order[groups])
    return J3D_OK;
  TRY(leave_others_room(map, stream));
  map->context->map_writes++;
  if (groups == 0) {
    TRY(map_make_room(map, 4 * quad_count(map, REVERSE), &map->tables[REVERSE].links));
    TRY(map->kind == J3D_SUBMANIFOLD ? link_duplicates(map, stream) : reverse_links(map, stream));
  } else {
    TRY(derive_table(map, direction, 0, stream));
    TRY(make_order(map, direction, groups, stream));
  }
  TRY(resize_scratch(map, 0));
  return note_queued(map, stream, &has_order[groups]);
}

static size_t lay_out_pairs(void *scratch, const Map *map, PairArgs *args) {
  Arena arena = {scratch, 0};
  args->tile_count = (int)max_i64(ceil_div(map->tables[FORWARD].rows, PAIRS_TILE), 1);
  args->ticket = arena_take(&arena, 1, sizeof *args->ticket);
  args->tiles = arena_take(&arena, (int64_t)map->window.taps * args->tile_count, sizeof *args->tiles);
  return arena.used;
}

static j3d_status make_room_for_pairs(Map *map) {
  map->pair_pitch = (int)min_i64(map->tables[FORWARD].rows, map->tables[REVERSE].rows);
  TRY(map_make_room(map, map->window.taps, &map->pair_counts));
  for (int direction = FORWARD; direction <= REVERSE; direction++)
    TRY(map_make_room(map, (int64_t)map->window.taps * map->pair_pitch, &map->pair_rows[direction]));
  return resize_scratch(map, lay_out_pairs(NULL, map, &(PairArgs){0}));
}

j3d_status derive_pairs(Map *map, j3d_stream stream) {
  if (map->has_pairs)
    return J3D_OK;
  TRY(leave_others_room(map, stream));
  if (map->extend)
    TRY(make_room_for_pairs(map));
  PairArgs args = {.state = map->state,
                   .forward = map->tables[FORWARD].links,
                   .rows = {map->pair_rows[FORWARD], map->pair_rows[REVERSE]},
                   .counts = map->pair_counts,
                   .pitch = map->pair_pitch};
  TRY(j3d_fill(map->context, map->scratch, 0, lay_out_pairs(map->scratch, map, &args), stream));
  TRY(LAUNCH_CHAINED(map->context, map->modules[MAP_PAIRS], 0,
                     args.tile_count * ceil_div(map->window.taps, 4), args, stream));
  TRY(resize_scratch(map, 0));
  return note_queued(map, stream, &map->has_pairs);
}

size_t derived_scratch_bytes(const Map *map) {
  const int64_t rows = max_i64(map->tables[FORWARD].rows, map->reversible ? map->tables[REVERSE].rows : 0);
  const size_t order = order_scratch_bytes(rows * MAX_TAP_GROUPS),
               duplicates = lay_out_duplicates(NULL, &(SortJob){.capacity = rows}),
               pairs = lay_out_pairs(NULL, map, &(PairArgs){0});
  return max_i64((int64_t)order, max_i64((int64_t)duplicates, (int64_t)pairs));
}
