/* Generated from the declaration of train_step. Do not edit. */
#ifndef J3D_TRAIN_STEP_DECLARATION_H
#define J3D_TRAIN_STEP_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_train_step_problem {
  j3d_integer unused;
} j3d_train_step_problem;

/* activate: Takes Gaussians from the form that is trained to the form that is rendered. */
typedef struct j3d_activate_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_tensor log_scales;           /* in: f32 [gaussians, 3] */
  j3d_tensor logit_opacities;      /* in: f32 [gaussians] */
  j3d_tensor scales;               /* out: f32 [gaussians, 3] */
  j3d_tensor opacities;            /* out: f32 [gaussians] */
} j3d_activate_call;
#define J3D_ACTIVATE_CALL_INIT \
  {{sizeof(j3d_activate_call), "activate", J3D_NONE}, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* activate_backward: A penalty is the weight in the loss of each scale, or of each opacity. */
typedef struct j3d_activate_backward_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  double scale_penalty;            /* from 0 to 3.4028235e38 */
  double opacity_penalty;          /* from 0 to 3.4028235e38 */
  j3d_tensor scales;               /* in: f32 [gaussians, 3] */
  j3d_tensor opacities;            /* in: f32 [gaussians] */
  j3d_tensor grad_scales;          /* in: f32 [gaussians, 3] */
  j3d_tensor grad_opacities;       /* in: f32 [gaussians] */
  j3d_tensor grad_log_scales;      /* out: f32 [gaussians, 3] */
  j3d_tensor grad_logit_opacities; /* out: f32 [gaussians] */
} j3d_activate_backward_call;
#define J3D_ACTIVATE_BACKWARD_CALL_INIT \
  {{sizeof(j3d_activate_backward_call), "activate_backward", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* begin_step: Fetches the settings and the photo of the step whose number is on the device. Its row is `step` modulo `rows`. */
typedef struct j3d_begin_step_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 1 to 16777216 */
  j3d_integer columns;             /* extent, from 3 to 256 */
  j3d_integer stored;              /* extent, from 0 to 1099511627776 */
  j3d_integer pixels;              /* from 1 to 268435456. Of the photo */
  j3d_tensor step;                 /* in: i32 */
  j3d_tensor schedule;             /* in: f32 [rows, columns]. Each row begins with a background */
  j3d_tensor starts;               /* in: i64 [rows]. Where each row's photo begins. Pixels outside `photos` are clear */
  j3d_tensor photos;               /* in: i32 [stored]. RGBA bytes, with the colours multiplied by alpha */
  j3d_tensor settings;             /* out: f32 [| columns]. The row of `schedule` */
  j3d_tensor target;               /* out: i32 [pixels]. The photo over the background */
} j3d_begin_step_call;
#define J3D_BEGIN_STEP_CALL_INIT \
  {{sizeof(j3d_begin_step_call), "begin_step", J3D_NONE}, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* record_step: Records a step's loss in its row, counts the step, and decides whether it may change the scene. */
typedef struct j3d_record_step_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 1 to 16777216 */
  j3d_tensor loss;                 /* in: f32 */
  j3d_tensor pairs;                /* in: i64 [2]. The step's j3d_splat_pairs */
  j3d_tensor step;                 /* in and out: i32 */
  j3d_tensor losses;               /* in and out: f32 [rows] */
  j3d_tensor most_pairs;           /* in and out: i64. That a step has needed */
  j3d_tensor skipped;              /* in and out: i32. Counts the first step that overflows and all after it. It serves as `skip` */
} j3d_record_step_call;
#define J3D_RECORD_STEP_CALL_INIT \
  {{sizeof(j3d_record_step_call), "record_step", J3D_NONE}, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
