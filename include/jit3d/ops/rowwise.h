/* Generated from the declaration of rowwise. Do not edit. */
#ifndef J3D_ROWWISE_DECLARATION_H
#define J3D_ROWWISE_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_rowwise_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
} j3d_rowwise_problem;

#define J3D_ROWWISE_NORMALISE_NONE 0
#define J3D_ROWWISE_NORMALISE_LAYER 1
#define J3D_ROWWISE_NORMALISE_SOFTMAX 2
#define J3D_ROWWISE_NORMALISE_LOG_SOFTMAX 3
#define J3D_ROWWISE_COMBINE_ADD 0
#define J3D_ROWWISE_COMBINE_SUBTRACT 1
#define J3D_ROWWISE_COMBINE_MULTIPLY 2
#define J3D_ROWWISE_COMBINE_DIVIDE 3
#define J3D_ROWWISE_COMBINE_MAXIMUM 4
#define J3D_ROWWISE_FUNCTION_IDENTITY 0
#define J3D_ROWWISE_FUNCTION_RELU 1
#define J3D_ROWWISE_FUNCTION_LEAKY_RELU 2
#define J3D_ROWWISE_FUNCTION_SIGMOID 3
#define J3D_ROWWISE_FUNCTION_ELU 4
#define J3D_ROWWISE_FUNCTION_CLAMP 5
#define J3D_ROWWISE_FUNCTION_TANH 6
#define J3D_ROWWISE_FUNCTION_GELU 7
#define J3D_ROWWISE_FUNCTION_GELU_TANH 8
#define J3D_ROWWISE_FUNCTION_SILU 9
#define J3D_ROWWISE_FUNCTION_MISH 10
#define J3D_ROWWISE_FUNCTION_SOFTPLUS 11
#define J3D_ROWWISE_FUNCTION_HARDSIGMOID 12
#define J3D_ROWWISE_FUNCTION_HARDSWISH 13
#define J3D_ROWWISE_FUNCTION_ABS 14
#define J3D_ROWWISE_FUNCTION_EXP 15
#define J3D_ROWWISE_FUNCTION_LOG 16
#define J3D_ROWWISE_FUNCTION_SQRT 17
#define J3D_ROWWISE_FUNCTION_RSQRT 18
/* rowwise: output = function(combine(normalise(input) * scale + bias, other)), in f32 and rounded once. */
typedef struct j3d_rowwise_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 2147483647 */
  j3d_integer channels;            /* extent, from 1 to 16777216 */
  j3d_tensor input;                /* in: dtype [rows, channels] */
  j3d_integer normalise;           /* none, layer, softmax or log_softmax. Over each row */
  double epsilon;                  /* from 0 to inf. Added to a layer's variance */
  j3d_tensor affine;               /* in, optional: f32 [channels, 2]. Each channel's scale and bias */
  j3d_integer combine;             /* add, subtract, multiply, divide or maximum */
  j3d_integer other_channels;      /* extent, from 0 to 16777216. `channels`, or 1 */
  j3d_tensor other;                /* in, optional: dtype [rows, other_channels] */
  j3d_integer function;            /* identity, relu, leaky_relu, sigmoid, elu, clamp, tanh, gelu, gelu_tanh, silu, mish, softplus, hardsigmoid, hardswish, abs, exp, log, sqrt or rsqrt */
  double alpha;                    /* from -inf to inf. The slope of leaky_relu, the scale of elu, or the least of clamp */
  double beta;                     /* from -inf to inf. The most of clamp */
  j3d_tensor output;               /* out: dtype [rows, channels] */
} j3d_rowwise_call;
#define J3D_ROWWISE_CALL_INIT \
  {{sizeof(j3d_rowwise_call), "rowwise", J3D_NONE}, 0, 0, J3D_NONE, 0, 1e-5, J3D_NONE, 0, 0, J3D_NONE, 0, 0, 0, J3D_NONE}

#endif
