/* Generated from the declaration of adam. Do not edit. */
#ifndef J3D_ADAM_DECLARATION_H
#define J3D_ADAM_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_adam_problem {
  j3d_integer unused;
} j3d_adam_problem;

/* adam: Without weight decay. Step 0 has no correction for bias, and later steps have torch's. */
typedef struct j3d_adam_call {
  j3d_call head;
  j3d_tensor_list parameters;      /* in and out: f32 */
  j3d_tensor_list gradients;       /* in: f32 */
  j3d_tensor_list exp_avg;         /* in and out: f32 */
  j3d_tensor_list exp_avg_sq;      /* in and out: f32 */
  double rate;                     /* from 0 to 3.4028235e38 */
  j3d_integer tensors;             /* extent, from 0 to 2147483647 */
  j3d_tensor rates;                /* in, optional: f32 [tensors]. Each tensor's factor on `rate` */
  double beta1;                    /* from 0 to 0.99999994 */
  double beta2;                    /* from 0 to 0.99999994 */
  double epsilon;                  /* from 0 to 3.4028235e38 */
  j3d_integer step;                /* from 0 to 2147483647. The first that is corrected is 1 */
  j3d_tensor device_step;          /* in, optional: i32. Added to `step` */
  j3d_integer visible_dtype;       /* u8 or i32 */
  j3d_integer rows;                /* extent, from 0 to 2147483647 */
  j3d_tensor visible;              /* in, optional: visible_dtype [rows]. Only the rows of each tensor where this is above 0 change */
  j3d_tensor skip;                 /* in, optional: i32. Unless this is 0, nothing changes */
} j3d_adam_call;
#define J3D_ADAM_CALL_INIT \
  {{sizeof(j3d_adam_call), "adam", J3D_NONE}, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 1, 0, J3D_NONE, 0.9, 0.999, 1e-8, 0, J3D_NONE, 7, 0, J3D_NONE, J3D_NONE}

/* adam_harmonics: Adam on the harmonics after the constant one. Where one camera sees the Gaussians, their gradient follows from that one's, and so never reaches memory. */
typedef struct j3d_adam_harmonics_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 2147483647 */
  j3d_integer terms;               /* extent, from 1 to 24. At least (degree + 1)^2 - 1 */
  j3d_integer degree;              /* from 1 to 4. The active one. Higher terms have a gradient of zero */
  j3d_tensor parameters;           /* in and out: f32 [rows | terms, 3] */
  j3d_tensor exp_avg;              /* in and out: f32 [rows | terms, 3] */
  j3d_tensor exp_avg_sq;           /* in and out: f32 [rows | terms, 3] */
  j3d_tensor means;                /* in: f32 [rows, 3]. As they were rendered */
  j3d_tensor position;             /* in: f32 [| 3]. The camera's */
  j3d_tensor grad_constant;        /* in: f32 [rows, 3]. `grad_sh` of a `splat_backward` with `sh_rest` */
  double rate;                     /* from 0 to 3.4028235e38 */
  j3d_tensor rates;                /* in, optional: f32. A factor on `rate` */
  double beta1;                    /* from 0 to 0.99999994 */
  double beta2;                    /* from 0 to 0.99999994 */
  double epsilon;                  /* from 0 to 3.4028235e38 */
  j3d_integer step;                /* from 0 to 2147483647. The first that is corrected is 1 */
  j3d_tensor device_step;          /* in, optional: i32. Added to `step` */
  j3d_integer visible_dtype;       /* u8 or i32 */
  j3d_tensor visible;              /* in, optional: visible_dtype [rows]. Only the rows of each tensor where this is above 0 change */
  j3d_tensor skip;                 /* in, optional: i32. Unless this is 0, nothing changes */
} j3d_adam_harmonics_call;
#define J3D_ADAM_HARMONICS_CALL_INIT \
  {{sizeof(j3d_adam_harmonics_call), "adam_harmonics", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 1, J3D_NONE, 0.9, 0.999, 1e-8, 0, J3D_NONE, 7, J3D_NONE, J3D_NONE}

#endif
