#include "cli/bench/bev_scene.h"

#include <math.h>
#include <stdlib.h>

#include "reference/random.h"

enum { COORD_COLUMNS = 4 };

static bool new_indices(int64_t count, int32_t **indices) {
  return (*indices = calloc(count + 1, sizeof **indices)) || FAILED("out of memory");
}

static bool new_table(IndexTable *table, int64_t rows, int columns) {
  table->rows = rows;
  return new_indices(rows * columns, &table->values);
}

/* From the order [z][major][minor] to [z][minor][major]. */
static int32_t transposed(int32_t cell, int32_t majors, int32_t minors) {
  const int32_t line = cell / minors;
  return (line / majors * minors + cell % minors) * majors + line % majors;
}

/* ---- From cells to sources ---- */

static bool list_coords(BevScene *scene) {
  const j3d_bev_map *map = &scene->map;
  if (!new_table(&scene->coords, map->points, COORD_COLUMNS))
    return false;
  for (int64_t point = 0; point < map->points; point++) {
    int32_t *coord = scene->coords.values + point * COORD_COLUMNS;
    const int32_t cell = scene->cells[point];
    if (cell < 0) {
      coord[0] = -1;
      continue;
    }
    coord[0] = cell / map->y % map->x;
    coord[1] = cell % map->y;
    coord[2] = cell / map->y / map->x;
  }
  return true;
}

/* Each cell's points are together. */
static bool list_intervals(BevScene *scene) {
  const int64_t points = scene->map.points;
  if (!list_coords(scene) || !new_table(&scene->starts, points, 1) || !new_table(&scene->lengths, points, 1))
    return false;
  int64_t count = 0;
  for (int32_t point = 0; point < points; point++) {
    if (point == 0 || scene->cells[point] != scene->cells[point - 1])
      scene->starts.values[count++] = point;
    scene->lengths.values[count - 1]++;
  }
  scene->starts.rows = scene->lengths.rows = count;
  return true;
}

/* A counting sort of the kept points by their cells. */
static bool sort_points(const BevScene *scene, IndexTable *order, IndexTable *sorted_cells) {
  const int64_t points = scene->map.points, cell_count = bev_scene_cell_count(scene);
  int32_t *next;
  if (!new_indices(cell_count + 1, &next))
    return false;
  for (int64_t point = 0; point < points; point++)
    next[scene->cells[point] + 1] += scene->cells[point] >= 0;
  for (int64_t cell = 0; cell < cell_count; cell++)
    next[cell + 1] += next[cell];
  const bool fine = new_table(order, next[cell_count], 1) && new_table(sorted_cells, next[cell_count], 1);
  for (int32_t point = 0; fine && point < points; point++) {
    const int32_t cell = scene->cells[point];
    if (cell < 0)
      continue;
    order->values[next[cell]] = point;
    sorted_cells->values[next[cell]++] = cell;
  }
  free(next);
  return fine;
}

static bool keep_sorted_points(BevScene *scene) {
  IndexTable order = {0}, sorted_cells = {0};
  const bool fine = sort_points(scene, &order, &sorted_cells);
  free(order.values);
  free(scene->cells);
  scene->cells = sorted_cells.values;
  scene->map.points = sorted_cells.rows;
  return fine;
}

static bool list_ranks(BevScene *scene, const Frustum *frustum) {
  j3d_bev_map *map = &scene->map;
  map->y_before_x = true;
  map->depths = frustum->depths;
  map->height = frustum->height;
  map->width = frustum->width;
  for (int64_t point = 0; point < map->points; point++)
    if (scene->cells[point] >= 0)
      scene->cells[point] = transposed(scene->cells[point], map->x, map->y);
  if (!sort_points(scene, &scene->ranks_depth, &scene->ranks_bev) ||
      !new_table(&scene->ranks_feat, scene->ranks_bev.rows, 1))
    return false;
  for (int64_t row = 0; row < scene->ranks_feat.rows; row++)
    scene->ranks_feat.values[row] = (int32_t)bev_scene_feature_row(scene, scene->ranks_depth.values[row]);
  return true;
}

/* ---- Scenes ---- */

static j3d_bev_map map_of(const Frustum *frustum) {
  const int *extent = frustum->extent;
  return (j3d_bev_map){
      .batch = 1, .z = extent[2], .x = extent[0], .y = extent[1], .points = frustum_points(frustum)};
}

bool bev_scene_from_frustum(BevScene *scene, const Frustum *frustum, BevForm form) {
  *scene = (BevScene){.map = map_of(frustum), .cells = frustum_cells(frustum)};
  if (!scene->cells)
    return FAILED("out of memory");
  return form == FUSED_RANKS       ? list_ranks(scene, frustum)
         : form == UNSORTED_COORDS ? list_coords(scene)
                                   : keep_sorted_points(scene) && list_intervals(scene);
}

bool bev_scene_scattered(BevScene *scene, int64_t points) {
  enum { LAYERS = 20, FULL_SIDE = 800, FULL_POINTS = 6000000 };
  const int32_t side = (int32_t)ceil(FULL_SIDE * sqrt((double)points / FULL_POINTS));
  *scene = (BevScene){.map = {.batch = 1, .z = LAYERS, .x = side, .y = side, .points = points}};
  const int cell_count = (int)bev_scene_cell_count(scene);
  uint8_t *populations = calloc(cell_count, sizeof *populations);
  const bool fine = (populations || FAILED("out of memory")) && new_indices(points, &scene->cells);
  Random random = {0};
  for (int64_t point = 0; fine && point < points; point++)
    populations[random_below(&random, cell_count)]++;
  for (int32_t rank = 0, point = 0; fine && rank < cell_count; rank++)
    for (int i = 0; i < populations[rank]; i++)
      scene->cells[point++] = transposed(rank, side, side);
  free(populations);
  return fine && list_intervals(scene);
}

bool bev_scene_one_cell(BevScene *scene, const Frustum *frustum) {
  *scene = (BevScene){.map = map_of(frustum)};
  const j3d_bev_map *map = &scene->map;
  if (!new_indices(map->points, &scene->cells))
    return false;
  for (int64_t point = 0; point < map->points; point++)
    scene->cells[point] = map->x / 2 * map->y + map->y / 2;
  return list_intervals(scene);
}

void bev_scene_free(BevScene *scene) {
  int32_t *const arrays[] = {scene->cells,
                             scene->coords.values,
                             scene->starts.values,
                             scene->lengths.values,
                             scene->ranks_bev.values,
                             scene->ranks_depth.values,
                             scene->ranks_feat.values};
  for (int i = 0; i < COUNT_OF(arrays); i++)
    free(arrays[i]);
  *scene = (BevScene){0};
}

static bool upload(Session *session, IndexTable table, int columns, j3d_tensor *tensor) {
  return !table.values || session_tensor(session, table.values, J3D_I32, table.rows, columns, tensor);
}

bool bev_scene_upload(const BevScene *scene, Session *session, j3d_bev_source *source) {
  return upload(session, scene->coords, COORD_COLUMNS, &source->coords) &&
         upload(session, scene->starts, 1, &source->starts) &&
         upload(session, scene->lengths, 1, &source->lengths) &&
         upload(session, scene->ranks_bev, 1, &source->ranks_bev) &&
         upload(session, scene->ranks_depth, 1, &source->ranks_depth) &&
         upload(session, scene->ranks_feat, 1, &source->ranks_feat);
}
