/* Generated from the declaration of conv_backward. Do not edit. */
#ifndef J3D_CONV_BACKWARD_DECLARATION_H
#define J3D_CONV_BACKWARD_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_conv_backward_problem {
  j3d_integer dtype;               /* f16, bf16, f32 or tf32. With tf32 the tensors are f32, and products may keep 10 bits of each fraction */
  j3d_integer in_channels;         /* from 1 to 65536 */
  j3d_integer out_channels;        /* from 1 to 65536 */
  j3d_integers kernel;             /* one number an axis, as in 3x3x3, each from 1 to 4095. Up to 4095 taps in all */
} j3d_conv_backward_problem;

/* conv_backward: The gradients of sum + bias. The map needs `backward`. */
typedef struct j3d_conv_backward_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456. As many as the map has */
  j3d_integer inverse;             /* 0 or 1 */
  j3d_integer inputs;              /* from 0 to 268435456. Likewise */
  j3d_tensor grad_output;          /* in: dtype [outputs, out_channels] */
  j3d_tensor input;                /* in, optional: dtype [inputs, in_channels] */
  j3d_tensor weight;               /* in, optional: dtype [out_channels | kernel, in_channels] */
  j3d_integer f32_grad_weight;     /* 0 or 1. Leave it unrounded */
  j3d_integer f32_grad_bias;       /* 0 or 1 */
  j3d_tensor grad_input;           /* out, optional, if weight: dtype [inputs, in_channels] */
  j3d_tensor grad_weight;          /* out, optional, if input: f32_grad_weight ? f32 : dtype [out_channels | kernel, in_channels] */
  j3d_tensor grad_bias;            /* out, optional: f32_grad_bias ? f32 : dtype [| out_channels] */
} j3d_conv_backward_call;
#define J3D_CONV_BACKWARD_CALL_INIT \
  {{sizeof(j3d_conv_backward_call), "conv_backward", J3D_NONE}, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE}

/* conv_backward_prepare: Adds to the map what the gradients want of it, as their first call would. */
typedef struct j3d_conv_backward_prepare_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456. As many as the map has */
  j3d_integer inverse;             /* 0 or 1 */
} j3d_conv_backward_prepare_call;
#define J3D_CONV_BACKWARD_PREPARE_CALL_INIT \
  {{sizeof(j3d_conv_backward_prepare_call), "conv_backward_prepare", J3D_NONE}, 0, 0, 0}

#endif
