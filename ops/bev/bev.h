/* BEV pooling: what its typed calls, operators, maps and launches share. */
#pragma once

#include <jit3d/bev.h>
#include <jit3d/ops/bev.h>
#include <jit3d/ops/bev_fused.h>

#include "ops/core/trial.h"
#include "templates/bev/map.h"

enum { MAX_BEV_POINTS = (1 << 28) - 1 };

/* A problem's static parameters. */
typedef struct {
  j3d_context *context;
  j3d_dtype dtype;
  int channels;
  bool channels_first, fused, deterministic;
} Pooling;

/* Whether the forward pass adds into the grid atomically, and so needs no list of each cell's points. */
static inline bool adds_atomically(const Pooling *pooling) {
  return pooling->fused && !pooling->deterministic;
}

/* Whether those sums go through the workspace. */
static inline bool sums_in_workspace(const Pooling *pooling) {
  return adds_atomically(pooling) && (pooling->channels_first || pooling->dtype != J3D_F32);
}

/* ---- problem.c ---- */

/* Each of the first three is followed by its counterpart for unaligned tensors. */
typedef enum {
  BEV_FORWARD = 0,
  BEV_BACKWARD = 2,
  BEV_LAYOUT = 4,
  BEV_MAPPING = 6,
  BEV_SPARSE_FORWARD,
  BEV_SORTING,
  BEV_PARTS
} BevPart;

/* Both operations have the fields of j3d_bev_problem. */
Pooling pooling_of(j3d_context *context, const Problem *problem);
j3d_status bev_requests(const Problem *problem, const Variant *variant, Request *requests, int *count);
const Module *bev_module(const Pooling *pooling, const LoadedVariant *variant, int part);

/* ---- map.c. The arguments have been checked. ---- */

static inline int64_t sample_cells(const j3d_bev_map *map) { return (int64_t)map->z * map->x * map->y; }
static inline int64_t cell_count(const j3d_bev_map *map) { return map->batch * sample_cells(map); }

/* With few points a cell, a thread needs several cells to keep enough loads in flight. */
static inline bool is_sparse(const j3d_bev_map *map) { return map->points < 2 * cell_count(map); }

enum { HAS_CELLS = 1, HAS_SPANS = 2, HAS_LIST = 4, IS_ORDERED = 8 };

/* The most that a map for this problem and these passes has. */
int bev_map_most_contents(const Pooling *pooling, j3d_bev_passes passes);

/* What it has if it is built from a `source`, which is a value of that argument. */
int bev_map_contents(const Pooling *pooling, j3d_bev_passes passes, int64_t source);

static inline int64_t source_of(const j3d_bev_map_call *call) {
  return tensor_is_given(&call->ranks_bev) ? J3D_BEV_SOURCE_RANKS
         : tensor_is_given(&call->starts)  ? J3D_BEV_SOURCE_INTERVALS
                                           : J3D_BEV_SOURCE_POINTS;
}

/* Gives the bytes. Parts that `contents` lacks are NULL. */
size_t bev_map_lay_out(const j3d_bev_map *map, int contents, BevMap *parts);

static inline bool has_runs_to_check(const j3d_bev_map_call *source) {
  return tensor_is_given(&source->ranks_bev) && tensor_is_given(&source->starts);
}

size_t bev_map_workspace_bytes(const Pooling *pooling, const j3d_bev_map *map, bool checks_runs);
j3d_status bev_map_build(const Pooling *pooling, const LoadedVariant *variant, const j3d_bev_map_call *source,
                         const j3d_bev_map *map, j3d_stream stream);

/* ---- launch.c. The arguments have been checked. ---- */

size_t bev_forward_bytes(const Pooling *pooling, const j3d_bev_map *map);
size_t bev_backward_bytes(const Pooling *pooling, const j3d_bev_map *map);
/* For building the map too. */
size_t bev_workspace_bytes(const Pooling *pooling, const j3d_bev_map *map);
j3d_status bev_forward(const Pooling *pooling, const LoadedVariant *variant, const j3d_bev_map *map,
                       const j3d_bev_args *args, j3d_stream stream);
j3d_status bev_backward(const Pooling *pooling, const LoadedVariant *variant, const j3d_bev_map *map,
                        const j3d_bev_args *args, const j3d_bev_gradients *gradients, j3d_stream stream);

/* ---- operators.c ---- */

/* The grid, and if the plan is fused the frustum. */
j3d_status bev_check_map(const Pooling *pooling, const j3d_bev_map *map);
