#include "ops/spconv/map.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ops/spconv/order.h"

static const uint64_t MAP_MAGIC = 0x70616d2064336aULL;

_Static_assert(sizeof(Map) <= sizeof(j3d_map), "j3d_map must hold a Map");

struct j3d_map_plan {
  j3d_context *context;
  const Module *module;
  Window window;
  int32_t dilation[J3D_MAX_DIMS];
};

j3d_status map_from_handle(j3d_map *handle, Map **map) {
  REQUIRE(handle, "the map is NULL");
  *map = (Map *)handle;
  REQUIRE((*map)->magic == MAP_MAGIC, "the map is not built; fill it with j3d_map_build first");
  return J3D_OK;
}

j3d_status map_request(const Window *window, Request *request) {
  *request = (Request){.name = "spconv/map"};
  return params_add(&request->params, "DIMS=%d KERNEL_0=%d KERNEL_1=%d KERNEL_2=%d KERNEL_3=%d", window->dims,
                    window->size[0], window->size[1], window->size[2], window->size[3]);
}

/* At most half full. */
static int hash_bits(int64_t capacity) { return ceil_log2(capacity) + 1; }
static size_t hash_bytes(int64_t capacity) { return sizeof(HashSlot) << hash_bits(capacity); }

/* The hash table and the ordering take turns with the scratch space. */
static size_t lay_out(void *buffer, const Window *window, int64_t capacity, Map *map) {
  Arena arena = {buffer, 0};
  map->state = arena_take(&arena, 1, sizeof(MapState));
  map->neighbours = arena_take(&arena, capacity * round_up(window->taps, 4), sizeof(int));
  for (int groups = 1; groups <= MAX_TAP_GROUPS; groups++)
    map->orders[groups - 1] = arena_take(&arena, capacity * groups, sizeof(int));
  map->scratch = arena_take(
      &arena, max_i64((int64_t)hash_bytes(capacity), (int64_t)order_scratch_bytes(window, capacity)), 1);
  return arena.used;
}

size_t map_buffer_bytes(const Window *window, int64_t capacity) {
  return lay_out(NULL, window, capacity, &(Map){0});
}

static j3d_status check_capacity(int64_t capacity) {
  REQUIRE(capacity >= 0 && capacity <= MAX_SITES, "a map holds 0 to 2^28 sites, not %" PRId64, capacity);
  return J3D_OK;
}

static j3d_status check_grid(const j3d_map_args *args, int dims) {
  REQUIRE(args->batch > 0, "batch is %d, but must be at least 1", args->batch);
  int64_t cells = args->batch;
  for (int axis = 0; axis < dims; axis++) {
    REQUIRE(args->shape[axis] > 0, "shape[%d] is %d, but must be at least 1", axis, args->shape[axis]);
    REQUIRE(!__builtin_mul_overflow(cells, args->shape[axis], &cells),
            "shape[%d] is %d, which gives the batch 2^63 cells or more", axis, args->shape[axis]);
  }
  return J3D_OK;
}

j3d_status map_build(j3d_context *context, const Module *module, const Window *window,
                     const int32_t *dilation, const j3d_map_args *args, j3d_stream stream, Map *map) {
  const j3d_tensor *coords = &args->coords;
  *map = (Map){.context = context,
               .window = *window,
               .capacity = (int)coords->rows,
               .is_counted_on_device = coords->device_rows != NULL};
  TRY(tensor_check("coords", coords, J3D_I32, ANY_EXTENT, 1 + window->dims));
  TRY(check_capacity(coords->rows));
  TRY(check_grid(args, window->dims));
  TRY(buffer_check("buffer", args->buffer, args->buffer_bytes, map_buffer_bytes(window, coords->rows),
                   "j3d_map_bytes"));
  TRY(context_capture_id(context, stream, &map->capture));
  lay_out(args->buffer, window, coords->rows, map);

  MapArgs launch = {.coords = coords->data,
                    .device_rows = coords->device_rows,
                    .state = map->state,
                    .neighbours = map->neighbours,
                    .fault = context->fault,
                    .table = {(HashSlot *)map->scratch, 1u << hash_bits(coords->rows)},
                    .coords_stride = tensor_stride(coords),
                    .capacity = map->capacity,
                    .extent = {args->batch}};
  for (int axis = 0; axis < window->dims; axis++) {
    launch.extent[1 + axis] = args->shape[axis];
    launch.dilation[axis] = dilation[axis];
  }
  const int64_t at_least_one = max_i64(coords->rows, 1), quads = coords->rows * ceil_div(window->taps, 4);
  TRY(j3d_fill(context, map->scratch, 0xff, hash_bytes(coords->rows), stream));
  TRY(LAUNCH(context, module, MAP_INSERT_SITES, blocks_for(module, MAP_INSERT_SITES, at_least_one), launch,
             stream));
  TRY(LAUNCH(context, module, MAP_FIND_NEIGHBOURS, blocks_for(module, MAP_FIND_NEIGHBOURS, quads), launch,
             stream));
  map->magic = MAP_MAGIC;
  return J3D_OK;
}

j3d_status j3d_map_plan_create(j3d_context *context, const j3d_map_desc *desc, j3d_map_plan **plan) {
  REQUIRE_POINTER(plan);
  *plan = NULL;
  j3d_map_desc known;
  j3d_map_plan made = {.context = context};
  Request request;
  TRY(READ_SIZED(j3d_map_desc, &known, desc));
  TRY(window_make(known.dims, known.kernel, &made.window));
  for (int axis = 0; axis < known.dims; axis++) {
    REQUIRE(known.dilation[axis] >= 0, "dilation[%d] is %d, but must be positive", axis,
            known.dilation[axis]);
    made.dilation[axis] = known.dilation[axis] ? known.dilation[axis] : 1;
  }
  TRY(map_request(&made.window, &request));
  const j3d_status status = modules_load(context, &request, 1, &made.module);
  if (status == J3D_ERROR_UNAVAILABLE)
    return FAIL(status,
                "%s. To do without a compiler, run `jit3d warm` on a manifest entry {operation: conv, "
                "kernel: %s}",
                j3d_last_error(), window_format(&made.window, (char[WORD_BYTES]){0}));
  TRY(status);
  *plan = malloc(sizeof made);
  if (!*plan)
    return OUT_OF_MEMORY();
  **plan = made;
  return J3D_OK;
}

void j3d_map_plan_destroy(j3d_map_plan *plan) { free(plan); }

j3d_status j3d_map_bytes(const j3d_map_plan *plan, int64_t capacity, size_t *bytes) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(bytes);
  TRY(check_capacity(capacity));
  *bytes = map_buffer_bytes(&plan->window, capacity);
  return J3D_OK;
}

j3d_status j3d_map_build(const j3d_map_plan *plan, const j3d_map_args *args, j3d_stream stream,
                         j3d_map *map) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(map);
  j3d_map_args known;
  TRY(READ_SIZED(j3d_map_args, &known, args));
  return map_build(plan->context, plan->module, &plan->window, plan->dilation, &known, stream, (Map *)map);
}
