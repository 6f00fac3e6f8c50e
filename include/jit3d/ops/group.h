/* Generated from the declaration of group. Do not edit. */
#ifndef J3D_GROUP_DECLARATION_H
#define J3D_GROUP_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_group_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
} j3d_group_problem;

/* group: Copies the rows that each query lists. */
typedef struct j3d_group_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_tensor features;             /* in: dtype [rows, channels]. Cloud after cloud */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_integer channels_first;      /* 0 or 1 */
  j3d_tensor grouped;              /* out: dtype [query_rows, channels if channels_first, samples, channels if !channels_first] */
} j3d_group_call;
#define J3D_GROUP_CALL_INIT \
  {{sizeof(j3d_group_call), "group", J3D_NONE}, 0, 0, J3D_NONE, 0, 0, J3D_NONE, 1, J3D_NONE, J3D_NONE, 0, J3D_NONE}

/* group_backward: Each row gets the sum over the places that list it. */
typedef struct j3d_group_backward_call {
  j3d_call head;
  j3d_integer rows;                /* from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_integer channels_first;      /* 0 or 1 */
  j3d_tensor grad_grouped;         /* in: dtype [query_rows, channels if channels_first, samples, channels if !channels_first] */
  j3d_tensor grad_features;        /* out: dtype [rows, channels] */
} j3d_group_backward_call;
#define J3D_GROUP_BACKWARD_CALL_INIT \
  {{sizeof(j3d_group_backward_call), "group_backward", J3D_NONE}, 0, 0, 0, 0, J3D_NONE, 1, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE}

/* interpolate: Each query gets the weighted sum of the rows that it lists. */
typedef struct j3d_interpolate_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_tensor features;             /* in: dtype [rows, channels]. Cloud after cloud */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_tensor weights;              /* in: f32 [query_rows, samples] */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_tensor mixed;                /* out: dtype [query_rows, channels] */
} j3d_interpolate_call;
#define J3D_INTERPOLATE_CALL_INIT \
  {{sizeof(j3d_interpolate_call), "interpolate", J3D_NONE}, 0, 0, J3D_NONE, 0, 0, J3D_NONE, J3D_NONE, 1, J3D_NONE, J3D_NONE, J3D_NONE}

/* interpolate_backward: Each row gets the weighted sum over the queries that list it. The weights have no gradient. */
typedef struct j3d_interpolate_backward_call {
  j3d_call head;
  j3d_integer rows;                /* from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_tensor weights;              /* in: f32 [query_rows, samples] */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_tensor grad_mixed;           /* in: dtype [query_rows, channels] */
  j3d_tensor grad_features;        /* out: dtype [rows, channels] */
} j3d_interpolate_backward_call;
#define J3D_INTERPOLATE_BACKWARD_CALL_INIT \
  {{sizeof(j3d_interpolate_backward_call), "interpolate_backward", J3D_NONE}, 0, 0, 0, 0, J3D_NONE, J3D_NONE, 1, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
