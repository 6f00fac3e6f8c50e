/* Generated from the declaration of segment_map. Do not edit. */
#ifndef J3D_SEGMENT_MAP_DECLARATION_H
#define J3D_SEGMENT_MAP_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_segment_map_problem {
  j3d_integer unused;
} j3d_segment_map_problem;

/* segment_map: Rows with equal keys make a segment. Segments are numbered by ascending key, and keep their rows in order. */
typedef struct j3d_segment_map_call {
  j3d_call head;
  j3d_integer key_dtype;           /* i32 or i64 */
  j3d_integer index_dtype;         /* i32 or i64 */
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_tensor keys;                 /* in: key_dtype [rows] */
  j3d_tensor index;                /* out: index_dtype [rows]. Each row's segment */
  j3d_tensor order;                /* out: index_dtype [rows]. The rows, segment after segment */
  j3d_tensor offsets;              /* out: index_dtype [rows + 1]. Where each segment begins in `order`. Those past the last are empty */
  j3d_tensor distinct;             /* out, optional: key_dtype [rows]. Each segment's key */
  j3d_tensor counts;               /* out, optional: index_dtype [rows]. The rows of each segment */
  j3d_tensor ranks;                /* out, optional: index_dtype [rows]. The earlier rows of each row's segment */
  j3d_tensor count;                /* out, optional: i32. The number of segments */
} j3d_segment_map_call;
#define J3D_SEGMENT_MAP_CALL_INIT \
  {{sizeof(j3d_segment_map_call), "segment_map", J3D_NONE}, 6, 6, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* segment_order: The same for rows that know their segments. A segment may be empty. */
typedef struct j3d_segment_order_call {
  j3d_call head;
  j3d_integer index_dtype;         /* i32 or i64 */
  j3d_integer segments;            /* from 0 to 1073741823 */
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_tensor index;                /* in: index_dtype [rows]. Each row's segment */
  j3d_tensor order;                /* out: index_dtype [rows]. The rows, segment after segment */
  j3d_tensor offsets;              /* out: index_dtype [segments + 1]. Where each segment begins in `order` */
} j3d_segment_order_call;
#define J3D_SEGMENT_ORDER_CALL_INIT \
  {{sizeof(j3d_segment_order_call), "segment_order", J3D_NONE}, 6, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
