/* Generated from the declaration of voxelize. Do not edit. */
#ifndef J3D_VOXELIZE_DECLARATION_H
#define J3D_VOXELIZE_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_voxelize_problem {
  j3d_integer dtype;               /* f16, bf16 or f32. Of `means` */
  j3d_integer dims;                /* from 1 to 4. The first columns of a point are its position */
} j3d_voxelize_problem;

/* voxelize: Voxels are numbered by their first points, and each keeps its earliest. */
typedef struct j3d_voxelize_call {
  j3d_call head;
  j3d_reals voxel_size;            /* one number an axis, each from 0 to 3.4028235e38 */
  j3d_reals range_min;             /* one number an axis, each from -3.4028235e38 to 3.4028235e38 */
  j3d_reals range_max;             /* one number an axis, each from -3.4028235e38 to 3.4028235e38 */
  j3d_integer max_points;          /* from 1 to 65536. Of a voxel */
  j3d_integer max_voxels;          /* from 0 to 268435456 */
  j3d_integer xyz_order;           /* 0 or 1. Write coordinates in the order of the columns, and not reversed */
  j3d_integer empty_mean;          /* 0 or 1. Pad `voxels` with the mean, and not with zeros */
  j3d_integer with_sample;         /* 0 or 1. Put `sample` before the coordinates */
  j3d_integer sample;              /* from 0 to 2147483647 */
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 0 to 65536 */
  j3d_tensor points;               /* in: f32 [rows, channels] */
  j3d_tensor coords;               /* out, optional: i32 [max_voxels, with_sample + dims] */
  j3d_tensor means;                /* out, optional: dtype [max_voxels, channels] */
  j3d_tensor voxels;               /* out, optional: f32 [max_voxels | max_points, channels] */
  j3d_tensor point_counts;         /* out, optional: i32 [max_voxels]. The points that each voxel kept */
  j3d_tensor voxel_ids;            /* out, optional: i32 [rows]. Each point's voxel even if that was full, or -1 */
  j3d_tensor voxel_count;          /* out, optional: i32. The rows in use */
  j3d_tensor uncapped_count;       /* out, optional: i32. The voxels that there would be without `max_voxels` */
} j3d_voxelize_call;
#define J3D_VOXELIZE_CALL_INIT \
  {{sizeof(j3d_voxelize_call), "voxelize", J3D_NONE}, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, 0, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* voxel_cells: Each point's cell, or -1 in every column if it is outside the grid. */
typedef struct j3d_voxel_cells_call {
  j3d_call head;
  j3d_reals voxel_size;            /* one number an axis, each from 0 to 3.4028235e38 */
  j3d_reals range_min;             /* one number an axis, each from -3.4028235e38 to 3.4028235e38 */
  j3d_reals range_max;             /* one number an axis, each from -3.4028235e38 to 3.4028235e38 */
  j3d_integer xyz_order;           /* 0 or 1. Write coordinates in the order of the columns, and not reversed */
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 0 to 65536 */
  j3d_tensor points;               /* in: f32 [rows, channels] */
  j3d_tensor cells;                /* out: i32 [rows, dims] */
} j3d_voxel_cells_call;
#define J3D_VOXEL_CELLS_CALL_INIT \
  {{sizeof(j3d_voxel_cells_call), "voxel_cells", J3D_NONE}, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, 0, J3D_NONE, J3D_NONE}

#endif
