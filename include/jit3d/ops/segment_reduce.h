/* Generated from the declaration of segment_reduce. Do not edit. */
#ifndef J3D_SEGMENT_REDUCE_DECLARATION_H
#define J3D_SEGMENT_REDUCE_DECLARATION_H

#include <jit3d/op.h>

#define J3D_SEGMENT_REDUCE_REDUCE_SUM 0
#define J3D_SEGMENT_REDUCE_REDUCE_MEAN 1
#define J3D_SEGMENT_REDUCE_REDUCE_MIN 2
#define J3D_SEGMENT_REDUCE_REDUCE_MAX 3
typedef struct j3d_segment_reduce_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
  j3d_integer reduce;              /* sum, mean, min or max */
} j3d_segment_reduce_problem;

/* segment_reduce: An empty segment gives 0. NaN beats every number, and a segment's first row wins a tie. */
typedef struct j3d_segment_reduce_call {
  j3d_call head;
  j3d_integer index_dtype;         /* i32 or i64 */
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 16777216 */
  j3d_tensor features;             /* in: dtype [rows, channels] */
  j3d_integer segments;            /* extent, from 0 to 1073741823 */
  j3d_tensor offsets;              /* in: index_dtype [segments + 1]. Where each segment begins in `order`, or else in the rows */
  j3d_integer places;              /* extent, from 0 to 268435456 */
  j3d_tensor order;                /* in, optional: index_dtype [places]. The rows to gather. A gradient needs each to be listed at most once */
  j3d_tensor index;                /* in, optional: index_dtype [rows]. Each row's segment, which the gradient otherwise has to find */
  j3d_tensor reduced;              /* out: dtype [segments, channels] */
  j3d_tensor winners;              /* out, optional, if reduce >= 2: i32 [segments, channels]. The row that gave each, or -1 */
} j3d_segment_reduce_call;
#define J3D_SEGMENT_REDUCE_CALL_INIT \
  {{sizeof(j3d_segment_reduce_call), "segment_reduce", J3D_NONE}, 6, 0, 0, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* segment_reduce_backward: The row that gave a minimum or maximum takes all of its gradient. A row of no segment gets zero. */
typedef struct j3d_segment_reduce_backward_call {
  j3d_call head;
  j3d_integer index_dtype;         /* i32 or i64 */
  j3d_integer rows;                /* from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 16777216 */
  j3d_integer segments;            /* extent, from 0 to 1073741823 */
  j3d_tensor offsets;              /* in: index_dtype [segments + 1]. Where each segment begins in `order`, or else in the rows */
  j3d_integer places;              /* extent, from 0 to 268435456 */
  j3d_tensor order;                /* in, optional: index_dtype [places]. The rows to gather. A gradient needs each to be listed at most once */
  j3d_tensor index;                /* in, optional: index_dtype [rows]. Each row's segment, which the gradient otherwise has to find */
  j3d_tensor winners;              /* in, if reduce >= 2: i32 [segments, channels]. The row that gave each, or -1 */
  j3d_tensor grad_reduced;         /* in: dtype [segments, channels] */
  j3d_tensor grad_features;        /* out: dtype [rows, channels] */
} j3d_segment_reduce_backward_call;
#define J3D_SEGMENT_REDUCE_BACKWARD_CALL_INIT \
  {{sizeof(j3d_segment_reduce_backward_call), "segment_reduce_backward", J3D_NONE}, 6, 0, 0, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
