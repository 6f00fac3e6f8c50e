#include "ops/spconv/map.h"

#include <inttypes.h>
#include <string.h>

#include "ops/common/sort.h"
#include "ops/spconv/derived.h"

static const uint64_t MAP_MAGIC = 0x70616d2064336aULL;

_Static_assert(sizeof(Map) <= sizeof(j3d_handle) && sizeof(j3d_map) == sizeof(j3d_handle),
               "either must hold a Map");
_Static_assert(FORWARD == false && REVERSE == true, "a layer's `inverse` names the table of its outputs");

j3d_status map_from_handle(j3d_handle *handle, Map **map) {
  REQUIRE(handle, "the map is NULL");
  *map = (Map *)handle;
  REQUIRE((*map)->magic == MAP_MAGIC, "the map is not built; fill it with j3d_map_build first");
  return J3D_OK;
}

static j3d_status check_rows(const char *side, int64_t given, const Table *table) {
  REQUIRE(given == table->rows || given == ANY_EXTENT, "the layer has %" PRId64 " %s, but its map has %d",
          given, side, table->rows);
  return J3D_OK;
}

j3d_status map_for_layer(j3d_handle *handle, const j3d_context *context, const Window *window, LayerUse use,
                         Map **found) {
  TRY(map_from_handle(handle, found));
  const Map *map = *found;
  REQUIRE(map->context == context, "the map was built in another context than the plan");
  REQUIRE(memcmp(&map->window, window, sizeof *window) == 0,
          "the map was built for a %s kernel, but the plan's is %s", WINDOW_TEXT(&map->window),
          WINDOW_TEXT(window));
  REQUIRE(map->backward || !use.for_gradients, "gradients need a map whose j3d_map_desc has `backward` set");
  REQUIRE(!use.is_inverse || map->kind != J3D_SUBMANIFOLD,
          "an inverse convolution needs a regular or transposed map, not a submanifold one");
  REQUIRE(!use.is_inverse || map->reversible,
          "an inverse convolution needs a map whose j3d_map_desc has `inverse` set");
  TRY(check_rows("inputs", use.inputs, &map->tables[!use.is_inverse]));
  return check_rows("outputs", use.outputs, &map->tables[use.is_inverse]);
}

j3d_status map_check_can_prepare(const Map *map, j3d_stream stream) {
  uint64_t capture;
  TRY(context_capture_id(map->context, stream, &capture));
  REQUIRE(capture == map->capture,
          "a map must be prepared where it was built: in the same graph, or outside any");
  return J3D_OK;
}

MapView map_view(const Map *map) {
  const Table *outputs = &map->tables[FORWARD];
  return (MapView){map->state,
                   {outputs->capacity, map->tables[REVERSE].capacity},
                   outputs->is_counted_on_device ? -1 : outputs->rows};
}

static int request_count(const Geometry *geometry) {
  return geometry->backward ? MAP_REQUESTS : geometry->reversible ? MAP_PAIRS : MAP_REVERSE;
}

static j3d_status add_axes(Params *params, const char *name, const int32_t *values) {
  return params_add(params, "%s_0=%d %s_1=%d %s_2=%d %s_3=%d", name, values[0], name, values[1], name,
                    values[2], name, values[3]);
}

static j3d_status window_request(const char *name, const Geometry *geometry, Request *request) {
  *request = (Request){0};
  FORMAT(request->name, "%s", name);
  TRY(params_set_number(&request->params, "DIMS", geometry->window.dims));
  return add_axes(&request->params, "KERNEL", geometry->window.size);
}

static j3d_status build_request(const Geometry *geometry, Request *request) {
  if (geometry->kind == J3D_SUBMANIFOLD)
    return window_request("spconv/neighbours", geometry, request);
  TRY(window_request("spconv/reach", geometry, request));
  TRY(add_axes(&request->params, "STRIDE", geometry->stride));
  TRY(add_axes(&request->params, "DILATION", geometry->dilation));
  return params_set_number(&request->params, "TRANSPOSED", geometry->kind == J3D_TRANSPOSED);
}

static j3d_status table_request(const char *name, const Geometry *geometry, Request *request) {
  *request = (Request){0};
  FORMAT(request->name, "%s", name);
  return params_set_number(&request->params, "TAPS", geometry->window.taps);
}

j3d_status map_list_requests(const Geometry *geometry, Request *requests, int *count) {
  requests += *count;
  *count += request_count(geometry);
  TRY(build_request(geometry, &requests[MAP_BUILD]));
  TRY(window_request("spconv/order", geometry, &requests[MAP_ORDER]));
  TRY(sort_request(sizeof(uint32_t), &requests[MAP_SORT]));
  if (geometry->reversible)
    TRY(table_request(geometry->kind == J3D_SUBMANIFOLD ? "spconv/duplicates" : "spconv/reverse", geometry,
                      &requests[MAP_REVERSE]));
  return geometry->backward ? table_request("spconv/pairs", geometry, &requests[MAP_PAIRS]) : J3D_OK;
}

j3d_status map_list_spares(const Geometry *geometry, Request *requests, int *count) {
  int first = *count;
  TRY(map_list_requests(geometry, requests, count));
  for (; first < *count; first++)
    requests[first].is_spare = true;
  return J3D_OK;
}

/* ---- Layout ---- */

static int64_t cell_index_slots(int64_t sites) { return (sites + 1) * (NEIGHBOUR_SLOTS_PER_SITE + 1); }

static size_t lay_out_reach(void *scratch, int64_t candidates, ReachArgs *args) {
  Arena arena = {scratch, 0};
  args->tiles = arena_take(&arena, candidates / REACH_TILE + 4, sizeof *args->tiles);
  args->claims = arena_take(&arena, candidates, sizeof *args->claims);
  args->slots = arena_take(&arena, REACH_SLOTS(candidates), sizeof *args->slots);
  return arena.used;
}

static void lay_out_table(Arena *arena, int taps, bool has_orders, Table *table) {
  table->links = arena_take(arena, table->rows * round_up(taps, 4), sizeof(int));
  for (int groups = 1; has_orders && groups <= MAX_TAP_GROUPS; groups++)
    table->orders[groups] = arena_take(arena, (int64_t)table->rows * groups, sizeof(int));
}

static size_t building_bytes(const Geometry *geometry, int64_t sites) {
  return geometry->kind == J3D_SUBMANIFOLD
             ? cell_index_slots(sites) * sizeof(HashSlot)
             : lay_out_reach(NULL, sites * geometry_candidates(geometry), &(ReachArgs){0});
}

/* A whole map's scratch space comes after these bytes. */
static size_t lay_out(void *buffer, const Geometry *geometry, MapLayout layout, int64_t sites,
                      int64_t outputs, Map *map) {
  const bool is_submanifold = geometry->kind == J3D_SUBMANIFOLD;
  const int taps = geometry->window.taps;
  Arena arena = {buffer, 0};
  *map = (Map){.kind = geometry->kind,
               .window = geometry->window,
               .reversible = geometry->reversible,
               .backward = geometry->backward};
  map->tables[FORWARD].rows = map->tables[FORWARD].capacity = (int)(is_submanifold ? sites : outputs);
  map->tables[REVERSE].rows = map->tables[REVERSE].capacity = (int)sites;
  map->state = arena_take(&arena, 1, sizeof(MapState));
  if (is_submanifold || layout != GROWING_MAP)
    lay_out_table(&arena, taps, layout != GROWING_MAP, &map->tables[FORWARD]);
  if (is_submanifold)
    map->first_duplicate = arena_take(&arena, sites, sizeof(int));
  if (layout == GROWING_MAP)
    return arena.used;
  if (geometry->reversible)
    lay_out_table(&arena, taps, !is_submanifold, &map->tables[REVERSE]);
  if (geometry->backward) {
    if (is_submanifold)
      map->next_duplicate = arena_take(&arena, sites, sizeof(int));
    map->pair_pitch = (int)min_i64(sites, map->tables[FORWARD].rows);
    map->pair_counts = arena_take(&arena, taps, sizeof(int));
    for (int direction = FORWARD; direction <= REVERSE; direction++)
      map->pair_rows[direction] = arena_take(&arena, (int64_t)taps * map->pair_pitch, sizeof(int));
  }
  map->scratch = arena_take(&arena, 0, 1);
  return arena.used;
}

/* Building and deriving take turns with a whole map's scratch space. */
j3d_status map_measure(const Geometry *geometry, MapLayout layout, int64_t sites, int64_t outputs,
                       size_t *buffer, size_t *workspace) {
  REQUIRE(layout != LEAN_MAP || !geometry->backward, "a map with `backward` cannot be `lean`");
  REQUIRE(sites * geometry_candidates(geometry) <= (int64_t)1 << 31,
          "%" PRId64 " sites that each reach up to %d outputs make more than 2^31 links; split the batch",
          sites, geometry_candidates(geometry));
  Map map;
  Arena arena = {NULL, lay_out(NULL, geometry, layout, sites, outputs, &map)};
  const size_t building = building_bytes(geometry, sites);
  if (layout == WHOLE_MAP)
    arena_take(&arena, max_i64((int64_t)building, (int64_t)derived_scratch_bytes(&map)), 1);
  *buffer = arena.used;
  *workspace = layout == WHOLE_MAP ? 0 : building;
  return J3D_OK;
}

j3d_status map_make_room(Map *map, int64_t entries, int **part) {
  j3d_buffer room = {*part, max_i64(entries, 1) * sizeof **part};
  if (map->extend && !*part)
    TRY(map->extend((j3d_handle *)map, &room, false));
  *part = room.data;
  return J3D_OK;
}

/* ---- Building ---- */

/* The wave with the most neighbours ends last, so waves take as few sites as lets them all run at once. */
static int sites_a_wave(const j3d_context *context, int64_t sites) {
  enum { LEAST_SITES = 4, THREADS_AT_ONCE = 1024 };
  const int64_t wave = context->target.wave,
                waves = context->device_info.multiprocessors * (THREADS_AT_ONCE / wave);
  return (int)min_i64(max_i64(ceil_div(sites, waves), LEAST_SITES), wave);
}

static j3d_status find_neighbours(const Map *map, const Geometry *geometry, const SiteList *sites,
                                  const Grid *grid, j3d_stream stream) {
  j3d_context *context = map->context;
  const Module *module = map->modules[MAP_BUILD];
  NeighbourArgs args = {.sites = *sites,
                        .grid = *grid,
                        .state = map->state,
                        .table = map->tables[FORWARD].links,
                        .first_duplicate = map->first_duplicate,
                        .sites_a_wave = sites_a_wave(context, sites->capacity),
                        .slots = (HashSlot *)map->scratch,
                        .fault = context->fault};
  memcpy(args.dilation, geometry->dilation, sizeof args.dilation);
  const int64_t finders = ceil_div(sites->capacity, args.sites_a_wave) * context->target.wave;
  const int64_t windows = ceil_div(map->window.taps, NEIGHBOUR_WINDOW);
  TRY(LAUNCH_CHAINED(context, module, NEIGHBOURS_CLEAR,
                     blocks_to_fill(context, module, NEIGHBOURS_CLEAR, cell_index_slots(sites->capacity)),
                     args, stream));
  TRY(LAUNCH_CHAINED(context, module, NEIGHBOURS_INSERT,
                     blocks_for(module, NEIGHBOURS_INSERT, sites->capacity), args, stream));
  return LAUNCH_CHAINED(context, module, NEIGHBOURS_FIND,
                        blocks_for(module, NEIGHBOURS_FIND, finders) * windows, args, stream);
}

static j3d_status link_rows(const Map *map, const SiteList *rows, j3d_stream stream) {
  const Module *module = map->modules[MAP_BUILD];
  const NeighbourArgs args = {
      .sites = *rows, .state = map->state, .table = map->tables[FORWARD].links, .fault = map->context->fault};
  return LAUNCH_CHAINED(map->context, module, NEIGHBOURS_THEMSELVES,
                        blocks_for(module, NEIGHBOURS_THEMSELVES, max_i64(rows->capacity, 1)), args, stream);
}

static int64_t candidate_count(const MapJob *job) {
  return (int64_t)job->sites.capacity * geometry_candidates(&job->geometry);
}

static ReachArgs reach_args(const j3d_run *run, const MapJob *job, const Map *map) {
  ReachArgs args = {.sites = job->sites,
                    .grid = job->grid,
                    .out_grid = job->out_grid,
                    .out_coords = job->out_coords.data,
                    .out_rows = job->out_rows,
                    .uncapped_count = job->uncapped_count,
                    .reported_count = (long long *)run_mailbox(run),
                    .out_stride = tensor_stride(&job->out_coords),
                    .out_cells = grid_cells(&job->out_grid),
                    .out_capacity = (int)job->out_coords.rows,
                    .is_overflow_a_fault = !run->is_counted && !job->uncapped_count,
                    .state = map->state,
                    .table = map->tables[FORWARD].links,
                    .fault = run->context->fault};
  memcpy(args.padding, job->geometry.padding, sizeof args.padding);
  lay_out_reach(map->scratch ? map->scratch : ((const j3d_call *)run->call)->workspace.data,
                candidate_count(job), &args);
  return args;
}

static j3d_status make_room_for_links(Map *map) {
  Table *table = &map->tables[FORWARD];
  return map_make_room(map, table->rows * round_up(map->window.taps, 4), &table->links);
}

static j3d_status link_outputs(const j3d_run *run, const MapJob *job, const Map *map) {
  const Module *module = map->modules[MAP_BUILD];
  const ReachArgs args = reach_args(run, job, map);
  return LAUNCH_CHAINED(run->context, module, REACH_LINK,
                        blocks_for(module, REACH_LINK, candidate_count(job)), args, run->stream);
}

/* A map that grows and is counted gets its table once the count is known. */
static j3d_status reach_outputs(const j3d_run *run, const MapJob *job, Map *map) {
  j3d_context *context = run->context;
  const Module *module = map->modules[MAP_BUILD];
  const int64_t candidates = candidate_count(job);
  const bool links_later = map->extend && run->is_counted;
  if (!links_later)
    TRY(make_room_for_links(map));
  const ReachArgs args = reach_args(run, job, map);
  TRY(LAUNCH_CHAINED(context, module, REACH_CLEAR,
                     blocks_to_fill(context, module, REACH_CLEAR, REACH_SLOTS(candidates)), args,
                     run->stream));
  TRY(LAUNCH_CHAINED(context, module, REACH_CLAIM, blocks_for(module, REACH_CLAIM, candidates), args,
                     run->stream));
  TRY(LAUNCH_CHAINED(context, module, REACH_NUMBER, max_i64(ceil_div(candidates, REACH_TILE), 1), args,
                     run->stream));
  return links_later ? J3D_OK : link_outputs(run, job, map);
}

j3d_status map_build(const j3d_run *run, const MapJob *job, Map *map) {
  const Geometry *geometry = &job->geometry;
  const bool is_submanifold = geometry->kind == J3D_SUBMANIFOLD;
  lay_out(job->buffer, geometry, job->layout, job->sites.capacity, job->out_coords.rows, map);
  map->context = run->context;
  map->stream = run->stream;
  map->is_serial = job->is_serial;
  map->extend = job->layout == GROWING_MAP ? run_extend(run) : NULL;
  if (job->layout != WHOLE_MAP)
    map->scratch = ((const j3d_call *)run->call)->workspace.data;
  for (int i = 0; i < request_count(geometry); i++)
    map->modules[i] = run_modules(run)[i];
  map->tables[REVERSE].is_counted_on_device = job->sites.device_rows;
  map->tables[FORWARD].is_counted_on_device = job->sites.device_rows || !is_submanifold;
  map->tables[FORWARD].has_order[0] = true;
  TRY(context_capture_id(run->context, run->stream, &map->capture));
  run->context->map_writes++;
  TRY(job->links_rows  ? link_rows(map, &job->sites, run->stream)
      : is_submanifold ? find_neighbours(map, geometry, &job->sites, &job->grid, run->stream)
                       : reach_outputs(run, job, map));
  if (job->layout != WHOLE_MAP)
    map->scratch = NULL;
  map->magic = MAP_MAGIC;
  return J3D_OK;
}

/* ---- Counting ---- */

j3d_status map_await_outputs(const j3d_run *run, const MapJob *job, Map *map, int64_t *outputs) {
  Table *table = &map->tables[FORWARD];
  TRY(run_mailbox(run) ? mailbox_wait(run->context, run_mailbox(run), run->stream, outputs)
                       : map_count_outputs(map, run->stream, outputs));
  table->rows = (int)min_i64(*outputs, table->capacity);
  table->is_counted_on_device = false;
  if (!map->extend || *outputs > table->capacity)
    return J3D_OK;
  const Module *module = map->modules[MAP_BUILD];
  TRY(make_room_for_links(map));
  const ReachArgs args = reach_args(run, job, map);
  const int64_t quads = table->rows * ceil_div(map->window.taps, 4);
  TRY(LAUNCH_CHAINED(run->context, module, REACH_UNLINK,
                     blocks_to_fill(run->context, module, REACH_UNLINK, quads), args, run->stream));
  return link_outputs(run, job, map);
}

j3d_status map_count_outputs(Map *map, j3d_stream stream, int64_t *outputs) {
  MapState state;
  REQUIRE(!map->capture,
          "the map is built by a graph, so its count changes with each launch; read `out_rows`");
  TRY(j3d_download(map->context, &state, map->state, sizeof state, stream));
  for (int side = FORWARD; side <= (map->kind == J3D_SUBMANIFOLD ? REVERSE : FORWARD); side++) {
    map->tables[side].rows = state.tables[FORWARD].rows;
    map->tables[side].is_counted_on_device = false;
  }
  *outputs = state.reached;
  return J3D_OK;
}
