/* The arguments and kernels of voxel_query.cu. Both C and C++ read this file. */
#pragma once

#include "common/fault.h"

enum { VOXEL_TABLE, VOXEL_QUERY };

typedef struct {
  int *table;
  const int *coords; /* the voxels' or the queries' */
  const float *points, *queries;
  int *indices;
  Fault *fault;
  int coords_stride, point_stride, query_stride, index_stride;
  int extents[4]; /* the batch, and then each axis */
  int reach[3];
  int rows, query_rows, samples;
  float squared_radius;
} VoxelQueryArgs;
