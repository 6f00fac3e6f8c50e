/* Generated from the declaration of batch_norm. Do not edit. */
#ifndef J3D_BATCH_NORM_DECLARATION_H
#define J3D_BATCH_NORM_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_batch_norm_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
} j3d_batch_norm_problem;

#define J3D_BATCH_NORM_ACTIVATION_IDENTITY 0
#define J3D_BATCH_NORM_ACTIVATION_RELU 1
#define J3D_BATCH_NORM_ACTIVATION_LEAKY_RELU 2
/* batch_norm: output = activation((input - mean) / sqrt(variance + epsilon) * weight + bias + residual), rounded once. */
typedef struct j3d_batch_norm_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 2147483647 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_tensor input;                /* in: dtype [rows, channels] */
  j3d_integer parameters;          /* f16, bf16 or f32. The dtype of the vectors */
  j3d_tensor weight;               /* in, optional: parameters [| channels] */
  j3d_tensor bias;                 /* in, optional: parameters [| channels] */
  j3d_tensor residual;             /* in, optional: dtype [rows, channels] */
  j3d_integer activation;          /* identity, relu or leaky_relu */
  double slope;                    /* from 0 to inf. Of a leaky ReLU below zero */
  double epsilon;                  /* from 0 to inf */
  j3d_tensor output;               /* out: dtype [rows, channels] */
  j3d_tensor statistics;           /* out: f32 [3, channels]. The means, 1 / sqrt(variance + epsilon), and the bias, which may then change before the backward call */
  j3d_integer fixed;               /* 0 or 1. Take `mean` and `variance`, and not those of the rows */
  j3d_tensor mean;                 /* in, if fixed: parameters [| channels] */
  j3d_tensor variance;             /* in, if fixed: parameters [| channels] */
} j3d_batch_norm_call;
#define J3D_BATCH_NORM_CALL_INIT \
  {{sizeof(j3d_batch_norm_call), "batch_norm", J3D_NONE}, 0, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, 1e-5, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE}

#define J3D_BATCH_NORM_ACTIVATION_IDENTITY 0
#define J3D_BATCH_NORM_ACTIVATION_RELU 1
#define J3D_BATCH_NORM_ACTIVATION_LEAKY_RELU 2
/* batch_norm_tracked: The same with the rows' statistics, towards which it moves the running ones. It needs two rows. */
typedef struct j3d_batch_norm_tracked_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 2147483647 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_tensor input;                /* in: dtype [rows, channels] */
  j3d_integer parameters;          /* f16, bf16 or f32. The dtype of the vectors */
  j3d_tensor weight;               /* in, optional: parameters [| channels] */
  j3d_tensor bias;                 /* in, optional: parameters [| channels] */
  j3d_tensor residual;             /* in, optional: dtype [rows, channels] */
  j3d_integer activation;          /* identity, relu or leaky_relu */
  double slope;                    /* from 0 to inf. Of a leaky ReLU below zero */
  double epsilon;                  /* from 0 to inf */
  j3d_tensor output;               /* out: dtype [rows, channels] */
  j3d_tensor statistics;           /* out: f32 [3, channels]. The means, 1 / sqrt(variance + epsilon), and the bias, which may then change before the backward call */
  double momentum;                 /* from -inf to inf */
  j3d_tensor running_mean;         /* in and out: parameters [| channels] */
  j3d_tensor running_variance;     /* in and out: parameters [| channels]. Unbiased */
  j3d_tensor batches;              /* in and out, optional: i64. Goes up by one */
} j3d_batch_norm_tracked_call;
#define J3D_BATCH_NORM_TRACKED_CALL_INIT \
  {{sizeof(j3d_batch_norm_tracked_call), "batch_norm_tracked", J3D_NONE}, 0, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, 1e-5, J3D_NONE, J3D_NONE, 0.1, J3D_NONE, J3D_NONE, J3D_NONE}

/* batch_norm_backward: The gradients of either. */
typedef struct j3d_batch_norm_backward_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 2147483647 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_tensor input;                /* in: dtype [rows, channels] */
  j3d_integer parameters;          /* f16, bf16 or f32. The dtype of the vectors */
  j3d_tensor weight;               /* in, optional: parameters [| channels] */
  j3d_integer activation;          /* identity, relu or leaky_relu */
  double slope;                    /* from 0 to inf. Of a leaky ReLU below zero */
  j3d_integer fixed;               /* 0 or 1. Take `mean` and `variance`, and not those of the rows */
  j3d_tensor statistics;           /* in: f32 [3, channels]. The means, 1 / sqrt(variance + epsilon), and the bias, which may then change before the backward call */
  j3d_tensor output;               /* in, optional, if activation != identity: dtype [rows, channels]. Needed if there was a residual. It is quicker to leave it out if not */
  j3d_tensor grad_output;          /* in: dtype [rows, channels] */
  j3d_tensor grad_input;           /* out, optional: dtype [rows, channels] */
  j3d_tensor grad_weight;          /* out, optional: parameters [| channels] */
  j3d_tensor grad_bias;            /* out, optional: parameters [| channels] */
  j3d_tensor grad_residual;        /* out, optional: dtype [rows, channels] */
} j3d_batch_norm_backward_call;
#define J3D_BATCH_NORM_BACKWARD_CALL_INIT \
  {{sizeof(j3d_batch_norm_backward_call), "batch_norm_backward", J3D_NONE}, 0, 0, J3D_NONE, 0, J3D_NONE, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
