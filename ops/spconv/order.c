#include "ops/spconv/order.h"

#include "ops/common/sort.h"

enum { KEY_BYTES = 4, MAX_KEY_BITS = 24 /* the commonest taps are not worth a fourth pass */ };

j3d_status order_request(const Window *window, Request *request) {
  *request = (Request){.name = "spconv/order"};
  return params_set_number(&request->params, "TAPS", window->taps);
}

static size_t lay_out(void *scratch, int taps, OrderArgs *args, SortJob *sort) {
  Arena arena = {scratch, 0};
  sort->device_count = args->key_count = arena_take(&arena, 1, sizeof(int));
  args->tap_bits = arena_take(&arena, taps, sizeof(unsigned));
  sort->keys = args->keys = arena_take(&arena, sort->capacity, KEY_BYTES);
  args->values = arena_take(&arena, sort->capacity, sizeof(int));
  sort->values = (const uint32_t *)args->values;
  sort->sorted_keys = arena_take(&arena, sort->capacity, KEY_BYTES);
  sort->workspace = arena_take(&arena, 1, sort_workspace_bytes(KEY_BYTES, sort->capacity));
  return arena.used;
}

size_t order_scratch_bytes(const Window *window, int64_t capacity) {
  return lay_out(NULL, window->taps, &(OrderArgs){0}, &(SortJob){.capacity = capacity * MAX_TAP_GROUPS});
}

j3d_status order_ensure(Map *map, const Module *order, const Module *sort, int groups, j3d_stream stream) {
  if (map->has_order[groups - 1])
    return J3D_OK;
  const int taps = map->window.taps, group_bits = ceil_log2(groups);
  OrderArgs args = {.state = map->state, .neighbours = map->neighbours, .groups = groups};
  args.mask_bits = (int)min_i64(ceil_div(taps, groups), 32);
  args.rank_bits = (int)min_i64(args.mask_bits, MAX_KEY_BITS - group_bits);
  for (int group = 0; group <= MAX_TAP_GROUPS; group++)
    args.group_begin[group] = group_begin(taps, groups, group);
  SortJob job = {.key_bytes = KEY_BYTES,
                 .bits = args.rank_bits + group_bits,
                 .sorted_values = (uint32_t *)map->orders[groups - 1],
                 .capacity = (int64_t)map->capacity * groups};
  lay_out(map->scratch, taps, &args, &job);

  uint64_t capture;
  TRY(context_capture_id(map->context, stream, &capture));
  TRY(LAUNCH(map->context, order, ORDER_RANK_TAPS, 1, args, stream));
  TRY(LAUNCH(map->context, order, ORDER_MAKE_KEYS, blocks_for(order, ORDER_MAKE_KEYS, map->capacity), args,
             stream));
  TRY(sort_pairs(map->context, sort, &job, stream));
  /* The order only keeps up with the table if both were queued for real, or both in the same graph. */
  map->has_order[groups - 1] = capture == map->capture;
  return J3D_OK;
}
