/* A map: the neighbour table, and the row orders derived from it on demand, all in one buffer. */
#pragma once

#include "ops/spconv/grid.h"
#include "ops/spconv/window.h"
#include "templates/spconv/map.h"

/* What a j3d_map holds. */
typedef struct __attribute__((may_alias)) {
  uint64_t magic;
  j3d_context *context;
  Window window;
  int capacity;
  bool is_counted_on_device;
  uint64_t capture; /* during which it was built, or 0 */
  MapState *state;
  int *neighbours;
  int *orders[MAX_TAP_GROUPS]; /* [groups - 1], laid out as ConvArgs.order */
  bool has_order[MAX_TAP_GROUPS];
  char *scratch;
} Map;

/* Fails unless j3d_map_build filled it. */
j3d_status map_from_handle(j3d_map *handle, Map **map);

j3d_status map_request(const Window *window, Request *request);

size_t map_buffer_bytes(const Window *window, int64_t capacity);

/* `dilation` is 1 or more on each axis. */
j3d_status map_build(j3d_context *context, const Module *module, const Window *window,
                     const int32_t *dilation, const j3d_map_args *args, j3d_stream stream, Map *map);
