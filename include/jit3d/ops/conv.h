/* Generated from the declaration of conv. Do not edit. */
#ifndef J3D_CONV_DECLARATION_H
#define J3D_CONV_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_conv_problem {
  j3d_integer dtype;               /* f16, bf16, f32 or tf32. With tf32 the tensors are f32, and products may keep 10 bits of each fraction */
  j3d_integer in_channels;         /* from 1 to 65536 */
  j3d_integer out_channels;        /* from 1 to 65536 */
  j3d_integers kernel;             /* one number an axis, as in 3x3x3, each from 1 to 4095. Up to 4095 taps in all */
  j3d_integer unsorted;            /* 0 or 1. Spare the map its sort, which pays if few layers share it */
} j3d_conv_problem;

#define J3D_CONV_ACTIVATION_IDENTITY 0
#define J3D_CONV_ACTIVATION_RELU 1
#define J3D_CONV_ACTIVATION_LEAKY_RELU 2
#define J3D_CONV_ACTIVATION_SIGMOID 3
/* conv: output = activation(scale * sum + bias + residual), summing weight times input over the map's links. */
typedef struct j3d_conv_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456. As many as the map has */
  j3d_integer inverse;             /* 0 or 1. Go from the map's outputs to its inputs */
  j3d_integer one_group;           /* 0 or 1. Need no workspace, which slows wide f16 and bf16 layers */
  j3d_integer inputs;              /* extent, from 0 to 268435456 */
  j3d_tensor input;                /* in: dtype [inputs, in_channels] */
  j3d_tensor weight;               /* in: dtype [out_channels | kernel, in_channels] */
  j3d_tensor bias;                 /* in, optional: dtype [| out_channels] */
  j3d_tensor scale;                /* in, optional: dtype [| out_channels] */
  j3d_tensor residual;             /* in, optional: dtype [outputs, out_channels] */
  j3d_integer activation;          /* identity, relu, leaky_relu or sigmoid */
  double slope;                    /* from -inf to inf. Of a leaky ReLU below zero */
  j3d_tensor output;               /* out: dtype [outputs, out_channels] */
  j3d_tensor affine;               /* in, optional, if !scale && !bias: f32 [out_channels, 2]. Each channel's scale and bias, unrounded */
} j3d_conv_call;
#define J3D_CONV_CALL_INIT \
  {{sizeof(j3d_conv_call), "conv", J3D_NONE}, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, J3D_NONE, J3D_NONE}

/* conv_prepare: Adds to the map what the layer wants of it, as its first call would. */
typedef struct j3d_conv_prepare_call {
  j3d_call head;
  j3d_handle *map;                 /* in */
  j3d_integer outputs;             /* from 0 to 268435456. As many as the map has */
  j3d_integer inverse;             /* 0 or 1. Go from the map's outputs to its inputs */
  j3d_integer one_group;           /* 0 or 1. Need no workspace, which slows wide f16 and bf16 layers */
  j3d_integer lean;                /* 0 or 1. As the map was built */
} j3d_conv_prepare_call;
#define J3D_CONV_PREPARE_CALL_INIT \
  {{sizeof(j3d_conv_prepare_call), "conv_prepare", J3D_NONE}, 0, 0, 0, 0, 0}

#endif
