/* The arguments and kernels of voxelize.cu. Both C and C++ read this file. */
#pragma once

#include "common/fault.h"
#include "common/hash.h"
#include "voxelize/job.h"

enum { VOXELIZE_CLEAR, VOXELIZE_INSERT, VOXELIZE_NUMBER, VOXELIZE_ASSIGN, VOXELIZE_GATHER, VOXELIZE_CELLS };
enum { VOXELIZE_TILE = 2048, VOXELIZE_SLOTS_PER_POINT = 2 };

/* A voxel's part of `kept`. */
typedef struct {
  int begin, length;
} KeptList;

typedef struct {
  unsigned ticket;
  int voxels; /* after the cap */
} VoxelizeState;

typedef struct {
  VoxelJob job;
  Fault *fault;
  VoxelizeState *state;
  HashSlot *slots;             /* by cell: `row` is its first point, and `note` counts the others */
  unsigned *point_slots;       /* [point] */
  unsigned long long *tiles;   /* a word a tile, for the look-back */
  unsigned long long *earlier; /* [a voxel's first point]: the tally of the voxels before it */
  KeptList *lists;             /* [voxel] */
  unsigned *kept;              /* the points that each voxel keeps, in order; NULL if no output needs them */
} VoxelizeArgs;
