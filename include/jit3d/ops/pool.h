/* Generated from the declaration of pool. Do not edit. */
#ifndef J3D_POOL_DECLARATION_H
#define J3D_POOL_DECLARATION_H

#include <jit3d/op.h>

#define J3D_POOL_MODE_MAX 0
#define J3D_POOL_MODE_MAX_FROM_ZERO 1
#define J3D_POOL_MODE_AVERAGE 2
typedef struct j3d_pool_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
  j3d_integer channels;            /* from 1 to 65536 */
  j3d_integers kernel;             /* one number an axis, as in 3x3x3, each from 1 to 4095. Up to 4095 taps in all */
  j3d_integer mode;                /* max, max_from_zero or average */
} j3d_pool_problem;

/* pool: Over the linked inputs. NaN beats every number. */
typedef struct j3d_pool_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456. As many as the map has */
  j3d_integer inputs;              /* from 0 to 268435456. Likewise */
  j3d_tensor input;                /* in: dtype [inputs, channels] */
  j3d_tensor output;               /* out: dtype [outputs, channels] */
} j3d_pool_call;
#define J3D_POOL_CALL_INIT \
  {{sizeof(j3d_pool_call), "pool", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE}

/* pool_backward: Each input equal to a maximum gets its whole gradient. The map needs `backward`. */
typedef struct j3d_pool_backward_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456. As many as the map has */
  j3d_integer inputs;              /* from 0 to 268435456. Likewise */
  j3d_tensor input;                /* in, if mode != average: dtype [inputs, channels] */
  j3d_tensor output;               /* in, if mode != average: dtype [outputs, channels] */
  j3d_tensor grad_output;          /* in: dtype [outputs, channels] */
  j3d_tensor grad_input;           /* out: dtype [inputs, channels] */
} j3d_pool_backward_call;
#define J3D_POOL_BACKWARD_CALL_INIT \
  {{sizeof(j3d_pool_backward_call), "pool_backward", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* pool_prepare: Adds to the map what the gradient wants of it, as its first call would. */
typedef struct j3d_pool_prepare_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
} j3d_pool_prepare_call;
#define J3D_POOL_PREPARE_CALL_INIT \
  {{sizeof(j3d_pool_prepare_call), "pool_prepare", J3D_NONE}, 0}

#endif
