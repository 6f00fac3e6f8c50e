/* The input of Voxel R-CNN's query: the voxels of a scan, and a grid of queries in each of some cars. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Along z, y and x. */
extern const int32_t WINDOW_GRID[3];

typedef struct {
  int32_t *coords; /* sample, z, y, x */
  float *positions;
  int64_t count;
} PlacedCells;

typedef struct {
  int32_t *table;
  PlacedCells voxels, queries;
} VoxelWindows;

/* Free it whatever this returns. */
bool voxel_windows_make(const float *points, int64_t rows, int64_t cars, VoxelWindows *windows);
void voxel_windows_free(VoxelWindows *windows);
