/* Generated from the declaration of global_pool. Do not edit. */
#ifndef J3D_GLOBAL_POOL_DECLARATION_H
#define J3D_GLOBAL_POOL_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_global_pool_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
  j3d_integer channels;            /* from 1 to 65536 */
  j3d_integer dims;                /* from 1 to 4 */
  j3d_integer average;             /* 0 or 1 */
} j3d_global_pool_problem;

/* global_pool: An empty sample gives 0. NaN beats every number, and the lowest row wins a tie. */
typedef struct j3d_global_pool_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647 */
  j3d_integer sites;               /* extent, from 0 to 268435456 */
  j3d_tensor coords;               /* in: i32 [sites, 1 + dims]. The sample and then each axis */
  j3d_tensor features;             /* in: dtype [sites, channels] */
  j3d_tensor pooled;               /* out: dtype [batch, channels] */
  j3d_tensor argmax;               /* out, optional, if !average: i32 [batch, channels]. The row that gave each, or -1 */
  j3d_tensor counts;               /* out, optional, if average: i32 [batch]. The rows of each sample */
} j3d_global_pool_call;
#define J3D_GLOBAL_POOL_CALL_INIT \
  {{sizeof(j3d_global_pool_call), "global_pool", J3D_NONE}, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* global_pool_backward: The row that gave a maximum takes all of its gradient. */
typedef struct j3d_global_pool_backward_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647 */
  j3d_integer sites;               /* extent, from 0 to 268435456 */
  j3d_tensor coords;               /* in: i32 [sites, 1 + dims]. The sample and then each axis */
  j3d_tensor argmax;               /* in, if !average: i32 [batch, channels]. The row that gave each, or -1 */
  j3d_tensor counts;               /* in, if average: i32 [batch]. The rows of each sample */
  j3d_tensor grad_pooled;          /* in: dtype [batch, channels] */
  j3d_tensor grad_features;        /* out: dtype [sites, channels] */
} j3d_global_pool_backward_call;
#define J3D_GLOBAL_POOL_BACKWARD_CALL_INIT \
  {{sizeof(j3d_global_pool_backward_call), "global_pool_backward", J3D_NONE}, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
