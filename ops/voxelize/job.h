/* What the voxelizer on the device and the one in plain C share. */
#pragma once

#include <jit3d/ops/voxelize.h>

#include "ops/core/binding.h"
#include "templates/voxelize/job.h"

/* Reads only the grid's three lists and `xyz_order`. */
j3d_status voxel_axes_make(const j3d_voxelize_call *call, VoxelAxis axes[J3D_MAX_AXES]);

j3d_status voxel_job_make(const j3d_voxelize_call *call, VoxelJob *job);
j3d_status voxel_cells_job_make(const j3d_voxel_cells_call *call, VoxelJob *job);

/* The operators' references. */
j3d_hook voxelize_in_plain_c, voxel_cells_in_plain_c;
