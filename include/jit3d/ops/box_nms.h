/* Generated from the declaration of box_nms. Do not edit. */
#ifndef J3D_BOX_NMS_DECLARATION_H
#define J3D_BOX_NMS_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_box_nms_problem {
  j3d_integer unused;
} j3d_box_nms_problem;

/* box_nms: From the best score down, keeps each box unless a kept one overlaps it too much, as seen from above. */
typedef struct j3d_box_nms_call {
  j3d_call head;
  double threshold;                /* from 0 to 1. The largest IoU that two kept boxes may have */
  double min_score;                /* from -3.4028235e38 to 3.4028235e38. A box with less, or with NaN, is dropped */
  j3d_integer ignore_heading;      /* 0 or 1. Take every heading as 0 */
  j3d_integer columns;             /* 5 or 7. As for box_overlap */
  j3d_integer batch;               /* from 0 to 16777215 */
  j3d_integer box_count;           /* extent, from 0 to 268435455 */
  j3d_integer limit;               /* from 0 to 268435455. The most that a sample keeps */
  j3d_tensor boxes;                /* in: f32 [batch, box_count, columns] */
  j3d_tensor scores;               /* in, optional: f32 [batch, box_count]. The lowest index wins a tie. Without them, the boxes are in order */
  j3d_tensor groups;               /* in, optional: i32 [batch, box_count]. Boxes of different groups leave each other alone */
  j3d_tensor kept;                 /* out: i32 [batch, limit]. Indices within the sample, best first, and then -1 */
  j3d_tensor counts;               /* out: i32 [batch]. The boxes that each sample kept */
} j3d_box_nms_call;
#define J3D_BOX_NMS_CALL_INIT \
  {{sizeof(j3d_box_nms_call), "box_nms", J3D_NONE}, 0, -3.4028235e38, 0, 7, 1, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
