/* Generated from the declaration of box_overlap. Do not edit. */
#ifndef J3D_BOX_OVERLAP_DECLARATION_H
#define J3D_BOX_OVERLAP_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_box_overlap_problem {
  j3d_integer unused;
} j3d_box_overlap_problem;

#define J3D_BOX_OVERLAP_MEASURE_IOU 0
#define J3D_BOX_OVERLAP_MEASURE_IOF 1
#define J3D_BOX_OVERLAP_MEASURE_INTERSECTION 2
/* box_overlap: Of each box of `a` with each of `b`. Boxes that are apart or empty give exactly 0. */
typedef struct j3d_box_overlap_call {
  j3d_call head;
  j3d_integer measure;             /* iou, iof or intersection. `iof` is the share of `a` that `b` covers */
  j3d_integer dims;                /* 2 or 3. Areas as seen from above, or volumes */
  j3d_integer columns;             /* 5 or 7. x, y, z, length, width, height and heading, or those without z and height */
  j3d_integer batch;               /* from 0 to 1073741823 */
  j3d_integer a_count;             /* extent, from 0 to 1073741823 */
  j3d_integer b_count;             /* extent, from 0 to 268435455 */
  j3d_tensor a;                    /* in: f32 [batch, a_count, columns] */
  j3d_tensor b;                    /* in: f32 [batch, b_count, columns] */
  j3d_tensor overlap;              /* out: f32 [batch, a_count, b_count] */
} j3d_box_overlap_call;
#define J3D_BOX_OVERLAP_CALL_INIT \
  {{sizeof(j3d_box_overlap_call), "box_overlap", J3D_NONE}, 0, 2, 7, 1, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE}

/* box_overlap_aligned: Of each box of `a` with the same row of `b`. */
typedef struct j3d_box_overlap_aligned_call {
  j3d_call head;
  j3d_integer measure;             /* iou, iof or intersection. `iof` is the share of `a` that `b` covers */
  j3d_integer dims;                /* 2 or 3. Areas as seen from above, or volumes */
  j3d_integer columns;             /* 5 or 7. x, y, z, length, width, height and heading, or those without z and height */
  j3d_integer pairs;               /* extent, from 0 to 1073741823 */
  j3d_tensor a;                    /* in: f32 [pairs, columns] */
  j3d_tensor b;                    /* in: f32 [pairs, columns] */
  j3d_tensor overlap;              /* out: f32 [pairs] */
} j3d_box_overlap_aligned_call;
#define J3D_BOX_OVERLAP_ALIGNED_CALL_INIT \
  {{sizeof(j3d_box_overlap_aligned_call), "box_overlap_aligned", J3D_NONE}, 0, 2, 7, 0, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
