#include "cli/bench/voxel_windows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bench/street.h"
#include "formats/io/report.h"

enum { DEPTH = 20, WIDTH = 800, LENGTH = 704, CELLS = DEPTH * WIDTH * LENGTH };
enum { SIDE = 6, QUERIES_PER_CAR = SIDE * SIDE * SIDE };

const int32_t WINDOW_GRID[3] = {DEPTH, WIDTH, LENGTH};
static const double CORNER[3] = {0, -40, -3}, CELLS_PER_METRE[3] = {10, 10, 5}; /* along x, y and z */

static int32_t cell_along(int axis, float coordinate) {
  return (int32_t)floor((coordinate - CORNER[axis]) * CELLS_PER_METRE[axis]);
}

static bool reserve(PlacedCells *cells, int64_t capacity) {
  cells->coords = calloc(capacity + 1, sizeof(int32_t[4]));
  cells->positions = calloc(capacity + 1, sizeof(float[3]));
  return cells->coords && cells->positions;
}

static void append(PlacedCells *cells, const double position[3]) {
  for (int axis = 0; axis < 3; axis++) {
    cells->positions[3 * cells->count + axis] = (float)position[axis];
    cells->coords[4 * cells->count + 3 - axis] = cell_along(axis, (float)position[axis]);
  }
  cells->count++;
}

/* In the order of their cells, each at its centre. */
static void find_voxels(const float *points, int64_t rows, VoxelWindows *windows) {
  memset(windows->table, 0xff, CELLS * sizeof *windows->table);
  for (const float *at = points; at < points + 3 * rows; at += 3)
    if (is_in_front(at))
      windows->table[(cell_along(2, at[2]) * WIDTH + cell_along(1, at[1])) * LENGTH + cell_along(0, at[0])] =
          0;
  for (int cell = 0; cell < CELLS; cell++) {
    if (windows->table[cell] < 0)
      continue;
    const int place[3] = {cell % LENGTH, cell / LENGTH % WIDTH, cell / LENGTH / WIDTH};
    double centre[3];
    for (int axis = 0; axis < 3; axis++)
      centre[axis] = CORNER[axis] + (place[axis] + 0.5) / CELLS_PER_METRE[axis];
    windows->table[cell] = (int32_t)windows->voxels.count;
    append(&windows->voxels, centre);
  }
}

static void add_queries(const float car[7], PlacedCells *queries) {
  const double cosine = cos((double)car[6]), sine = sin((double)car[6]);
  for (int i = 0; i < QUERIES_PER_CAR; i++) {
    const int place[3] = {i / SIDE / SIDE, i / SIDE % SIDE, i % SIDE};
    double step[3];
    for (int axis = 0; axis < 3; axis++)
      step[axis] = ((place[axis] + 0.5) / SIDE - 0.5) * car[3 + axis];
    append(queries, (double[]){car[0] + cosine * step[0] - sine * step[1],
                               car[1] + sine * step[0] + cosine * step[1], car[2] + step[2]});
  }
}

bool voxel_windows_make(const float *points, int64_t rows, int64_t cars, VoxelWindows *windows) {
  *windows = (VoxelWindows){.table = malloc(CELLS * sizeof *windows->table)};
  float *rois = calloc(cars, sizeof(float[7]));
  const bool has_memory = rois && windows->table && reserve(&windows->voxels, rows) &&
                          reserve(&windows->queries, cars * QUERIES_PER_CAR);
  const bool fine = has_memory ? place_rois(points, rows, cars, rois) : FAILED("out of memory");
  if (has_memory && fine) {
    find_voxels(points, rows, windows);
    for (int64_t car = 0; car < cars; car++)
      add_queries(rois + 7 * car, &windows->queries);
  }
  free(rois);
  return fine;
}

void voxel_windows_free(VoxelWindows *windows) {
  free(windows->table);
  free(windows->voxels.coords);
  free(windows->voxels.positions);
  free(windows->queries.coords);
  free(windows->queries.positions);
}
