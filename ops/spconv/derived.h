/* What layers derive from a map. Each call queues the work unless it has been queued already. */
#pragma once

#include "ops/spconv/map.h"

size_t derived_scratch_bytes(const Map *map);

/* A table, and with 1 or more groups an order of its rows that puts those with the same taps in the same
 * tile. A submanifold map's reverse table has no order. */
j3d_status derive_table(Map *map, int direction, int groups, j3d_stream stream);

/* Each tap's links as a list. */
j3d_status derive_pairs(Map *map, j3d_stream stream);
