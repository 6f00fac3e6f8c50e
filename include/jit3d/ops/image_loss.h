/* Generated from the declaration of image_loss. Do not edit. */
#ifndef J3D_IMAGE_LOSS_DECLARATION_H
#define J3D_IMAGE_LOSS_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_image_loss_problem {
  j3d_integer backward;            /* 0 or 1 */
} j3d_image_loss_problem;

#define J3D_IMAGE_LOSS_PADDING_SAME 0
#define J3D_IMAGE_LOSS_PADDING_VALID 1
/* image_loss: L1 and SSIM between two batches of images, in one pass. SSIM's window has 11 taps, and sees zeros outside. */
typedef struct j3d_image_loss_call {
  j3d_call head;
  j3d_integer batch;               /* extent, from 1 to 65536 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_integer width;               /* extent, from 1 to 65536 */
  j3d_integer height;              /* extent, from 1 to 65536 */
  j3d_integer channels_last;       /* 0 or 1 */
  j3d_integer target_channels_last; /* 0 or 1 */
  j3d_integer target_dtype;        /* f32 or u8. A byte of 255 stands for 1 */
  j3d_integer padding;             /* same or valid. `valid` leaves a border of 5 out of SSIM's mean */
  double ssim_weight;              /* from 0 to 1 */
  double c1;                       /* from 1e-12 to 1e12 */
  double c2;                       /* from 1e-12 to 1e12 */
  j3d_tensor image;                /* in: f32 [batch, channels if !channels_last, height, width, channels if channels_last] */
  j3d_tensor target;               /* in: target_dtype [batch, channels if !target_channels_last, height, width, channels if target_channels_last] */
  j3d_tensor loss;                 /* out: f32. (1 - ssim_weight) * l1 + ssim_weight * (1 - ssim) */
  j3d_tensor l1;                   /* out, optional: f32. The mean absolute difference */
  j3d_tensor ssim;                 /* out, optional: f32 */
  j3d_tensor mse;                  /* out, optional: f32. The mean squared difference */
  j3d_tensor ssim_map;             /* out, optional: f32 [batch, channels, height, width]. With its border */
  j3d_buffer slopes;               /* out, if backward. Each pixel's derivatives of SSIM */
} j3d_image_loss_call;
#define J3D_IMAGE_LOSS_CALL_INIT \
  {{sizeof(j3d_image_loss_call), "image_loss", J3D_NONE}, 0, 0, 0, 0, 0, 0, 1, 0, 0.2, 0.0001, 0.0009, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* image_loss_backward: A gradient that is left out is zero. `target` gets none. */
typedef struct j3d_image_loss_backward_call {
  j3d_call head;
  j3d_integer batch;               /* extent, from 1 to 65536 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_integer width;               /* extent, from 1 to 65536 */
  j3d_integer height;              /* extent, from 1 to 65536 */
  j3d_integer channels_last;       /* 0 or 1 */
  j3d_integer target_channels_last; /* 0 or 1 */
  j3d_integer target_dtype;        /* f32 or u8. A byte of 255 stands for 1 */
  j3d_integer padding;             /* same or valid. `valid` leaves a border of 5 out of SSIM's mean */
  double ssim_weight;              /* from 0 to 1 */
  j3d_tensor image;                /* in: f32 [batch, channels if !channels_last, height, width, channels if channels_last] */
  j3d_tensor target;               /* in: target_dtype [batch, channels if !target_channels_last, height, width, channels if target_channels_last] */
  j3d_buffer slopes;               /* in, if backward. Each pixel's derivatives of SSIM */
  j3d_tensor grad_loss;            /* in, optional: f32 */
  j3d_tensor grad_l1;              /* in, optional: f32 */
  j3d_tensor grad_ssim;            /* in, optional: f32 */
  j3d_tensor grad_mse;             /* in, optional: f32 */
  j3d_tensor grad_ssim_map;        /* in, optional: f32 [batch, channels, height, width] */
  j3d_tensor grad_image;           /* out: f32 [batch, channels if !channels_last, height, width, channels if channels_last] */
} j3d_image_loss_backward_call;
#define J3D_IMAGE_LOSS_BACKWARD_CALL_INIT \
  {{sizeof(j3d_image_loss_backward_call), "image_loss_backward", J3D_NONE}, 0, 0, 0, 0, 0, 0, 1, 0, 0.2, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
