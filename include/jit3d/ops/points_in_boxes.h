/* Generated from the declaration of points_in_boxes. Do not edit. */
#ifndef J3D_POINTS_IN_BOXES_DECLARATION_H
#define J3D_POINTS_IN_BOXES_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_points_in_boxes_problem {
  j3d_integer unused;
} j3d_points_in_boxes_problem;

/* points_in_boxes: A box holds the points on its top and bottom, but not those on its sides. */
typedef struct j3d_points_in_boxes_call {
  j3d_call head;
  double margin;                   /* from 0 to 3.4028235e38. Moves each of the four sides outwards */
  j3d_integer z_is_bottom;         /* 0 or 1. A box's z is that of its bottom, and not of its centre */
  j3d_integer batch;               /* from 0 to 1073741823. The samples share the rows equally unless there are `offsets` */
  j3d_integer box_count;           /* extent, from 0 to 268435455 */
  j3d_integer rows;                /* extent, from 0 to 1073741823 */
  j3d_tensor boxes;                /* in: f32 [batch, box_count, 7]. x, y, z, length, width, height and heading */
  j3d_tensor points;               /* in: f32 [rows, 3]. Sample after sample */
  j3d_tensor offsets;              /* in, optional: i32 [batch + 1]. Where each sample begins */
  j3d_tensor first;                /* out, optional: i32 [rows]. The first of its sample's boxes that holds it, or -1 */
  j3d_tensor mask;                 /* out, optional: u8 [box_count, rows]. Whether each of them does */
} j3d_points_in_boxes_call;
#define J3D_POINTS_IN_BOXES_CALL_INIT \
  {{sizeof(j3d_points_in_boxes_call), "points_in_boxes", J3D_NONE}, 0, 0, 1, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
