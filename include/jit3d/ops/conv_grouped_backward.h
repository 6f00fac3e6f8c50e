/* Generated from the declaration of conv_grouped_backward. Do not edit. */
#ifndef J3D_CONV_GROUPED_BACKWARD_DECLARATION_H
#define J3D_CONV_GROUPED_BACKWARD_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_conv_grouped_backward_problem {
  j3d_integer dtype;               /* f16, bf16, f32 or tf32. As in conv */
  j3d_integer in_channels;         /* from 2 to 65536 */
  j3d_integer out_channels;        /* from 2 to 65536 */
  j3d_integers kernel;             /* one number an axis, as in 3x3x3, each from 1 to 4095 */
  j3d_integer groups;              /* from 2 to 65536. It divides both channel counts */
} j3d_conv_grouped_backward_problem;

/* conv_grouped_backward: As conv_backward, for conv_grouped. */
typedef struct j3d_conv_grouped_backward_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456 */
  j3d_integer inverse;             /* 0 or 1 */
  j3d_integer inputs;              /* from 0 to 268435456 */
  j3d_tensor grad_output;          /* in: dtype [outputs, out_channels] */
  j3d_tensor input;                /* in, optional: dtype [inputs, in_channels] */
  j3d_tensor weight;               /* in, optional: dtype [out_channels | kernel, in_channels / groups] */
  j3d_integer f32_grad_weight;     /* 0 or 1 */
  j3d_integer f32_grad_bias;       /* 0 or 1 */
  j3d_tensor grad_input;           /* out, optional, if weight: dtype [inputs, in_channels] */
  j3d_tensor grad_weight;          /* out, optional, if input: f32_grad_weight ? f32 : dtype [out_channels | kernel, in_channels / groups] */
  j3d_tensor grad_bias;            /* out, optional: f32_grad_bias ? f32 : dtype [| out_channels] */
} j3d_conv_grouped_backward_call;
#define J3D_CONV_GROUPED_BACKWARD_CALL_INIT \
  {{sizeof(j3d_conv_grouped_backward_call), "conv_grouped_backward", J3D_NONE}, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE}

/* conv_grouped_backward_prepare: As conv_backward_prepare. */
typedef struct j3d_conv_grouped_backward_prepare_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456 */
  j3d_integer inverse;             /* 0 or 1 */
} j3d_conv_grouped_backward_prepare_call;
#define J3D_CONV_GROUPED_BACKWARD_PREPARE_CALL_INIT \
  {{sizeof(j3d_conv_grouped_backward_prepare_call), "conv_grouped_backward_prepare", J3D_NONE}, 0, 0, 0}

#endif
