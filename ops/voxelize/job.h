/* Checking the caller's description and tensors: what the device and the plain C voxelizer share. */
#pragma once

#include <jit3d/voxelize.h>

#include "ops/common/buffers.h"
#include "templates/voxelize/job.h"

enum { MAX_VOXELIZED_POINTS = 1 << 28 };

/* A description that has been checked, with its defaults filled in. */
typedef struct {
  j3d_voxelize_desc desc;
  VoxelAxis axes[J3D_MAX_DIMS];
} Voxelizer;

j3d_status voxelizer_make(const j3d_voxelize_desc *desc, Voxelizer *voxelizer);

j3d_status check_point_capacity(int64_t points);

/* Checks everything but the size of the workspace, which may be used up to `workspace_bytes`. */
j3d_status voxel_job_make(const Voxelizer *voxelizer, const j3d_voxelize_args *args, size_t workspace_bytes,
                          VoxelJob *job);
