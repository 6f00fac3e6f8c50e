/* Row orders that put sites with the same taps in the same tile. */
#pragma once

#include "ops/spconv/map.h"

/* Groups are equal runs of taps. Three groups of a 3x3x3 kernel are its z planes. */
static inline int group_begin(int taps, int groups, int group) { return group * taps / groups; }

j3d_status order_request(const Window *window, Request *request);

size_t order_scratch_bytes(const Window *window, int64_t capacity);

/* Queues the work that fills map->orders[groups - 1], unless it has been. `sort` is for 4-byte keys. */
j3d_status order_ensure(Map *map, const Module *order, const Module *sort, int groups, j3d_stream stream);
