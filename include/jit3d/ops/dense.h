/* Generated from the declaration of dense. Do not edit. */
#ifndef J3D_DENSE_DECLARATION_H
#define J3D_DENSE_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_dense_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
  j3d_integer channels;            /* from 1 to 65536 */
  j3d_integer dims;                /* from 1 to 4 */
} j3d_dense_problem;

/* to_dense: Empty sites are zero. Of several rows with the same coordinates, the first is taken. */
typedef struct j3d_to_dense_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647 */
  j3d_integer channels_first;      /* 0 or 1 */
  j3d_integer sites;               /* extent, from 0 to 268435456 */
  j3d_tensor coords;               /* in: i32 [sites, 1 + dims]. The sample and then each axis */
  j3d_tensor features;             /* in: dtype [sites, channels] */
  j3d_tensor dense;                /* out: dtype [batch, channels if channels_first, shape, channels if !channels_first] */
} j3d_to_dense_call;
#define J3D_TO_DENSE_CALL_INIT \
  {{sizeof(j3d_to_dense_call), "to_dense", J3D_NONE}, 0, J3D_NONE, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE}

/* to_dense_backward: A row that repeats an earlier one gets zero. */
typedef struct j3d_to_dense_backward_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647 */
  j3d_integer channels_first;      /* 0 or 1 */
  j3d_integer sites;               /* extent, from 0 to 268435456 */
  j3d_tensor coords;               /* in: i32 [sites, 1 + dims]. The sample and then each axis */
  j3d_tensor grad_dense;           /* in: dtype [batch, channels if channels_first, shape, channels if !channels_first] */
  j3d_tensor grad_features;        /* out: dtype [sites, channels] */
} j3d_to_dense_backward_call;
#define J3D_TO_DENSE_BACKWARD_CALL_INIT \
  {{sizeof(j3d_to_dense_backward_call), "to_dense_backward", J3D_NONE}, 0, J3D_NONE, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE}

/* from_dense: The sites that have a channel other than zero, in ascending order. */
typedef struct j3d_from_dense_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647 */
  j3d_integer capacity;            /* from 0 to 268435456. The most rows that are kept */
  j3d_tensor dense;                /* in: dtype [batch, shape, channels] */
  j3d_tensor coords;               /* out: i32 [capacity, 1 + dims] */
  j3d_tensor features;             /* out: dtype [capacity, channels] */
  j3d_tensor count;                /* out: i32. The rows in use */
  j3d_tensor uncapped_count;       /* out, optional: i32. The rows without `capacity`. If it is given, more is no fault */
} j3d_from_dense_call;
#define J3D_FROM_DENSE_CALL_INIT \
  {{sizeof(j3d_from_dense_call), "from_dense", J3D_NONE}, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* from_dense_backward: Empty sites get zero. */
typedef struct j3d_from_dense_backward_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647 */
  j3d_integer sites;               /* extent, from 0 to 268435456 */
  j3d_tensor coords;               /* in: i32 [sites, 1 + dims]. The sample and then each axis */
  j3d_tensor grad_features;        /* in: dtype [sites, channels] */
  j3d_tensor grad_dense;           /* out: dtype [batch, shape, channels] */
} j3d_from_dense_backward_call;
#define J3D_FROM_DENSE_BACKWARD_CALL_INIT \
  {{sizeof(j3d_from_dense_backward_call), "from_dense_backward", J3D_NONE}, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
