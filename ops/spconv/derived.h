/* What layers derive from a map. Each call queues the work unless it has been queued already. */
#pragma once

#include "ops/spconv/map.h"

size_t derived_scratch_bytes(const Map *map);

/* The part of that which an order takes, with an entry for each row in each group. */
size_t order_scratch_bytes(int64_t entries);

/* A table, and with 1 or more groups an order of its rows that puts those with the same taps in the same
 * tile. A submanifold map's reverse table has no order. */
j3d_status derive_table(Map *map, int direction, int groups, j3d_stream stream);

/* Each tap's links as a list. */
j3d_status derive_pairs(Map *map, j3d_stream stream);
