/* Generated from the declaration of roi_pool. Do not edit. */
#ifndef J3D_ROI_POOL_DECLARATION_H
#define J3D_ROI_POOL_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_roi_pool_problem {
  j3d_integer unused;
} j3d_roi_pool_problem;

/* roi_grid_pool: Cuts each box into a grid, and gives each cell the maximum or average of its first points. An empty cell gives 0. */
typedef struct j3d_roi_grid_pool_call {
  j3d_call head;
  double margin;                   /* from 0 to 3.4028235e38. Moves each of the four sides outwards */
  j3d_integer z_is_bottom;         /* 0 or 1. A box's z is that of its bottom, and not of its centre */
  j3d_integer batch;               /* from 0 to 1073741823. The samples share the rows equally unless there are `offsets` */
  j3d_integer box_count;           /* extent, from 0 to 268435455 */
  j3d_integer rows;                /* extent, from 0 to 1073741823 */
  j3d_integer channels;            /* extent, from 0 to 65536 */
  j3d_tensor boxes;                /* in: f32 [batch, box_count, 7]. x, y, z, length, width, height and heading */
  j3d_tensor points;               /* in: f32 [rows, 3]. Sample after sample */
  j3d_tensor offsets;              /* in, optional: i32 [batch + 1]. Where each sample begins */
  j3d_integers grid;               /* one number an axis, as in 3x3x3, each from 1 to 256. Cells along the length, the width and the height */
  j3d_integer average;             /* 0 or 1 */
  j3d_integer max_points;          /* from 1 to 2147483647. Of a cell */
  j3d_tensor features;             /* in: f32 [rows, channels] */
  j3d_tensor pooled;               /* out: f32 [batch, box_count, grid, channels] */
  j3d_tensor counts;               /* out: i32 [batch, box_count | grid]. The points that each cell took */
  j3d_tensor last;                 /* out: i32 [batch, box_count | grid]. The row of the last of them, or -1 */
  j3d_tensor argmax;               /* out, if !average: i32 [batch, box_count, grid, channels]. The first row with the maximum, or -1. NaN beats every number */
} j3d_roi_grid_pool_call;
#define J3D_ROI_GRID_POOL_CALL_INIT \
  {{sizeof(j3d_roi_grid_pool_call), "roi_grid_pool", J3D_NONE}, 0, 0, 1, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 0, 127, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* roi_grid_pool_backward: The row that gave a maximum takes all of its gradient. A row's sum is in the order of the boxes. */
typedef struct j3d_roi_grid_pool_backward_call {
  j3d_call head;
  double margin;                   /* from 0 to 3.4028235e38. Moves each of the four sides outwards */
  j3d_integer z_is_bottom;         /* 0 or 1. A box's z is that of its bottom, and not of its centre */
  j3d_integer batch;               /* from 0 to 1073741823. The samples share the rows equally unless there are `offsets` */
  j3d_integer box_count;           /* extent, from 0 to 268435455 */
  j3d_integer rows;                /* extent, from 0 to 1073741823 */
  j3d_integer channels;            /* extent, from 0 to 65536 */
  j3d_tensor boxes;                /* in: f32 [batch, box_count, 7]. x, y, z, length, width, height and heading */
  j3d_tensor points;               /* in: f32 [rows, 3]. Sample after sample */
  j3d_tensor offsets;              /* in, optional: i32 [batch + 1]. Where each sample begins */
  j3d_integers grid;               /* one number an axis, as in 3x3x3, each from 1 to 256. Cells along the length, the width and the height */
  j3d_integer average;             /* 0 or 1 */
  j3d_tensor counts;               /* in: i32 [batch, box_count | grid]. The points that each cell took */
  j3d_tensor last;                 /* in: i32 [batch, box_count | grid]. The row of the last of them, or -1 */
  j3d_tensor argmax;               /* in, if !average: i32 [batch, box_count, grid, channels]. The first row with the maximum, or -1. NaN beats every number */
  j3d_tensor grad_pooled;          /* in: f32 [batch, box_count, grid, channels] */
  j3d_tensor grad_features;        /* out: f32 [rows, channels] */
} j3d_roi_grid_pool_backward_call;
#define J3D_ROI_GRID_POOL_BACKWARD_CALL_INIT \
  {{sizeof(j3d_roi_grid_pool_backward_call), "roi_grid_pool_backward", J3D_NONE}, 0, 0, 1, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* roi_point_pool: Gives each box its first points, again and again if they are too few. An empty box gives zeros. */
typedef struct j3d_roi_point_pool_call {
  j3d_call head;
  double margin;                   /* from 0 to 3.4028235e38. Moves each of the four sides outwards */
  j3d_integer z_is_bottom;         /* 0 or 1. A box's z is that of its bottom, and not of its centre */
  j3d_integer batch;               /* from 0 to 1073741823. The samples share the rows equally unless there are `offsets` */
  j3d_integer box_count;           /* extent, from 0 to 268435455 */
  j3d_integer rows;                /* extent, from 0 to 1073741823 */
  j3d_integer channels;            /* extent, from 0 to 65536 */
  j3d_tensor boxes;                /* in: f32 [batch, box_count, 7]. x, y, z, length, width, height and heading */
  j3d_tensor points;               /* in: f32 [rows, 3]. Sample after sample */
  j3d_tensor offsets;              /* in, optional: i32 [batch + 1]. Where each sample begins */
  j3d_integer samples;             /* from 1 to 16777216. Of each box */
  j3d_tensor features;             /* in: f32 [rows, channels] */
  j3d_tensor pooled;               /* out: f32 [batch, box_count, samples, 3 + channels]. Positions and then features */
  j3d_tensor indices;              /* out: i32 [batch, box_count, samples]. Their rows, or -1 */
  j3d_tensor counts;               /* out: i32 [batch, box_count]. The distinct points that each box took */
} j3d_roi_point_pool_call;
#define J3D_ROI_POINT_POOL_CALL_INIT \
  {{sizeof(j3d_roi_point_pool_call), "roi_point_pool", J3D_NONE}, 0, 0, 1, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
