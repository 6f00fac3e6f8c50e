/* Generated from the declaration of conv_grouped. Do not edit. */
#ifndef J3D_CONV_GROUPED_DECLARATION_H
#define J3D_CONV_GROUPED_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_conv_grouped_problem {
  j3d_integer dtype;               /* f16, bf16, f32 or tf32. As in conv */
  j3d_integer in_channels;         /* from 2 to 65536 */
  j3d_integer out_channels;        /* from 2 to 65536 */
  j3d_integers kernel;             /* one number an axis, as in 3x3x3, each from 1 to 4095 */
  j3d_integer unsorted;            /* 0 or 1 */
  j3d_integer groups;              /* from 2 to 65536. It divides both channel counts */
} j3d_conv_grouped_problem;

#define J3D_CONV_GROUPED_ACTIVATION_IDENTITY 0
#define J3D_CONV_GROUPED_ACTIVATION_RELU 1
#define J3D_CONV_GROUPED_ACTIVATION_LEAKY_RELU 2
#define J3D_CONV_GROUPED_ACTIVATION_SIGMOID 3
/* conv_grouped: A conv in which each group of the output channels reads its own group of the inputs. By default it is depthwise. */
typedef struct j3d_conv_grouped_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456 */
  j3d_integer inverse;             /* 0 or 1 */
  j3d_integer one_group;           /* 0 or 1. Of taps, as in conv */
  j3d_integer inputs;              /* extent, from 0 to 268435456 */
  j3d_tensor input;                /* in: dtype [inputs, in_channels] */
  j3d_tensor weight;               /* in: dtype [out_channels | kernel, in_channels / groups] */
  j3d_tensor bias;                 /* in, optional: dtype [| out_channels] */
  j3d_tensor scale;                /* in, optional: dtype [| out_channels] */
  j3d_tensor residual;             /* in, optional: dtype [outputs, out_channels] */
  j3d_integer activation;          /* identity, relu, leaky_relu or sigmoid */
  double slope;                    /* from -inf to inf */
  j3d_tensor output;               /* out: dtype [outputs, out_channels] */
  j3d_tensor affine;               /* in, optional, if !scale && !bias: f32 [out_channels, 2] */
} j3d_conv_grouped_call;
#define J3D_CONV_GROUPED_CALL_INIT \
  {{sizeof(j3d_conv_grouped_call), "conv_grouped", J3D_NONE}, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, J3D_NONE, J3D_NONE}

/* conv_grouped_prepare: As conv_prepare. */
typedef struct j3d_conv_grouped_prepare_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456 */
  j3d_integer inverse;             /* 0 or 1 */
  j3d_integer one_group;           /* 0 or 1. Of taps, as in conv */
  j3d_integer lean;                /* 0 or 1 */
} j3d_conv_grouped_prepare_call;
#define J3D_CONV_GROUPED_PREPARE_CALL_INIT \
  {{sizeof(j3d_conv_grouped_prepare_call), "conv_grouped_prepare", J3D_NONE}, 0, 0, 0, 0, 0}

#endif
