/* What a voxelizer reads and writes, on either side. Both C and C++ read this file. */
#pragma once

/* The bits of a mean that is not a number: processors differ in the NaN that arithmetic gives. */
enum { MEAN_NAN_BITS = 0x7fffffff };

typedef struct {
  float origin, voxel_size;
  int cells;    /* exact as a float too */
  int position; /* among a voxel's coordinates */
} VoxelAxis;

typedef struct {
  void *data;       /* NULL if the caller does not want it */
  long long stride; /* in elements */
} VoxelOutput;

typedef struct {
  VoxelAxis axes[4];
  const float *points;
  const int *device_rows; /* optional */
  long long point_stride;
  int capacity, channels;
  int max_points, max_voxels;
  int empty_mean;
  int sample_columns, sample; /* 0 or 1 columns */
  VoxelOutput coords, means, voxels, point_counts, voxel_ids;
  int *voxel_count, *uncapped_count; /* optional */
} VoxelJob;
