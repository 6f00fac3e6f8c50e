/* A map: the forward table, and whatever is derived from it on demand, all in one buffer unless it
 * can grow. */
#pragma once

#include "ops/core/binding.h"
#include "ops/spconv/geometry.h"
#include "ops/spconv/grid.h"
#include "templates/spconv/map.h"

/* A map's requests. The last two are for one that is reversible, and that goes backward. */
enum { MAP_BUILD, MAP_ORDER, MAP_SORT, MAP_REVERSE, MAP_PAIRS, MAP_REQUESTS };

typedef struct {
  int *links; /* a submanifold map's reverse table is its duplicate table */
  int capacity, rows;
  bool is_counted_on_device;          /* then `rows` is the capacity */
  int *orders[MAX_TAP_GROUPS + 1];    /* by their groups; the first is NULL */
  bool has_order[MAX_TAP_GROUPS + 1]; /* the first tells of the table itself */
  /* The context's `map_writes` when a layer in line with the build last waited for each order. Any write may
   * be to this map, through another handle. */
  _Atomic uint64_t settled_at[MAX_TAP_GROUPS + 1];
} Table;

/* So many light layers run on a map before it is worth sorting. */
enum { UNSORTED_LAYERS = 2 };

/* What its j3d_handle or j3d_map holds. */
typedef struct __attribute__((may_alias)) {
  uint64_t magic;
  j3d_context *context;
  const Module *modules[MAP_REQUESTS];
  j3d_map_kind kind;
  Window window;
  bool reversible, backward;
  bool is_serial;    /* its layers never run at the same time */
  j3d_stream stream; /* on which it was built */
  uint64_t capture;  /* during which it was built, or 0 */
  MapState *state;
  Table tables[2];
  int *first_duplicate, *next_duplicate;
  int *pair_rows[2], *pair_counts; /* as in PairArgs */
  int pair_pitch;
  bool has_pairs;
  _Atomic int convolutions; /* that have run on it, up to UNSORTED_LAYERS */
  char *scratch;            /* NULL in a map that is lean or grows */
  j3d_extend *extend;       /* NULL unless it grows */
  uint64_t derived_in;      /* the capture in which it last grew, or 0 */
} Map;

MapView map_view(const Map *map);

/* Appends the requests, and adds their number to `count`. */
j3d_status map_list_requests(const Geometry *geometry, Request *requests, int *count);

/* The same for a layer's plan, which runs no map kernel of its own: warming it also warms its usual map. */
j3d_status map_list_spares(const Geometry *geometry, Request *requests, int *count);

/* What a map's first buffer holds: everything, all but the scratch space, or no more than its build needs. */
typedef enum { WHOLE_MAP, LEAN_MAP, GROWING_MAP } MapLayout;

/* The buffer, and the workspace that the build needs besides. */
j3d_status map_measure(const Geometry *geometry, MapLayout layout, int64_t sites, int64_t outputs,
                       size_t *buffer, size_t *workspace);

typedef struct {
  Geometry geometry;
  SiteList sites;
  Grid grid;
  void *buffer;
  MapLayout layout;
  bool is_serial;
  bool links_rows; /* each to itself: the sites have no coordinates, and the map is lean */

  /* Unless the map is submanifold. */
  Grid out_grid;
  j3d_tensor out_coords;
  int32_t *out_rows;
  int32_t *uncapped_count; /* optional */
} MapJob;

j3d_status map_build(const j3d_run *run, const MapJob *job, Map *map);

/* Ends the counted build of a strided map, as `map_count_outputs` does, but waits only for the count. */
j3d_status map_await_outputs(const j3d_run *run, const MapJob *job, Map *map, int64_t *outputs);

/* In a map that grows, gives `*part` room for so many entries, unless it has some. */
j3d_status map_make_room(Map *map, int64_t entries, int **part);

/* Waits for the stream, and gives the outputs that there would be without a capacity. The map's tables then
 * have as many rows as are in use. */
j3d_status map_count_outputs(Map *map, j3d_stream stream, int64_t *outputs);

/* Fails unless a build filled it. */
j3d_status map_from_handle(j3d_handle *handle, Map **map);

typedef struct {
  bool is_inverse, for_gradients;
  int64_t inputs, outputs; /* the layer's rows, or ANY_EXTENT */
} LayerUse;

/* The same, and unless it suits a layer with this context and window. */
j3d_status map_for_layer(j3d_handle *handle, const j3d_context *context, const Window *window, LayerUse use,
                         Map **found);

/* Fails unless what is derived on this stream now will last as long as the build. */
j3d_status map_check_can_prepare(const Map *map, j3d_stream stream);
