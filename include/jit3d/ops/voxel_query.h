/* Generated from the declaration of voxel_query. Do not edit. */
#ifndef J3D_VOXEL_QUERY_DECLARATION_H
#define J3D_VOXEL_QUERY_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_voxel_query_problem {
  j3d_integer unused;
} j3d_voxel_query_problem;

/* voxel_table: The row of each cell's voxel, or -1. Of several rows in one cell it has the lowest. */
typedef struct j3d_voxel_table_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647. Along z, y and x */
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_tensor coords;               /* in: i32 [rows, 4]. The sample and then each axis */
  j3d_tensor table;                /* out: i32 [batch, shape] */
} j3d_voxel_table_call;
#define J3D_VOXEL_TABLE_CALL_INIT \
  {{sizeof(j3d_voxel_table_call), "voxel_table", J3D_NONE}, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE}

/* voxel_query: The first voxels of a window of cells, with the last axis fastest, whose points are at most a radius away. */
typedef struct j3d_voxel_query_call {
  j3d_call head;
  j3d_integer batch;               /* extent, from 1 to 2147483647 */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647. Along z, y and x */
  j3d_tensor table;                /* in: i32 [batch, shape]. The row of each cell's voxel, or negative */
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_tensor points;               /* in: f32 [rows, 3]. Where each voxel stands */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_tensor queries;              /* in: f32 [query_rows, 3] */
  j3d_tensor query_coords;         /* in: i32 [query_rows, 4]. The sample and then the cell, which may be outside the grid */
  j3d_integers reach;              /* one number an axis, as in 3x3x3, each from 0 to 127. The cells on each side of the query's */
  double radius;                   /* from 0 to 3.4028235e38 */
  j3d_integer samples;             /* from 1 to 65536 */
  j3d_tensor indices;              /* out: i32 [query_rows, samples]. Spare places repeat the first. An empty window has only -1 */
} j3d_voxel_query_call;
#define J3D_VOXEL_QUERY_CALL_INIT \
  {{sizeof(j3d_voxel_query_call), "voxel_query", J3D_NONE}, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, J3D_NONE}

#endif
