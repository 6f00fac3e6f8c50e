/* Where the points of the BEV benchmarks lie, in the forms that the peers are given. One sample each. */
#pragma once

#include "cli/session.h"
#include "reference/frustum.h"

typedef enum {
  SORTED_INTERVALS, /* as Conch takes them: the kept points, in the order of their cells */
  UNSORTED_COORDS,  /* as BEVFusion does: every point */
  FUSED_RANKS       /* as bev_pool_v2 does, with y before x */
} BevForm;

typedef struct {
  int32_t *values; /* NULL if the form has no such table */
  int64_t rows;
} IndexTable;

typedef struct {
  j3d_bev_map map; /* the grid and the points */
  int32_t *cells;  /* of each point: its row in a channel-last grid, or -1 */
  IndexTable coords, starts, lengths, ranks_bev, ranks_depth, ranks_feat;
} BevScene;

static inline int64_t bev_scene_cell_count(const BevScene *scene) {
  return (int64_t)scene->map.z * scene->map.x * scene->map.y;
}

/* The row of the features that a point reads. */
static inline int64_t bev_scene_feature_row(const BevScene *scene, int64_t point) {
  const int64_t depths = scene->map.depths, pixels = (int64_t)scene->map.height * scene->map.width;
  return depths ? point / (depths * pixels) * pixels + point % pixels : point;
}

/* Free the scene whatever these return. */
bool bev_scene_from_frustum(BevScene *scene, const Frustum *frustum, BevForm form);
/* As Conch's benchmark: intervals of uniform points, about one to two cells, sorted with x fastest. */
bool bev_scene_scattered(BevScene *scene, int64_t points);
/* One interval of as many points as the frustum has, in the middle of its grid. */
bool bev_scene_one_cell(BevScene *scene, const Frustum *frustum);
void bev_scene_free(BevScene *scene);

bool bev_scene_upload(const BevScene *scene, Session *session, j3d_bev_source *source);
