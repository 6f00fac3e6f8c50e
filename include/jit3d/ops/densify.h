/* Generated from the declaration of densify. Do not edit. */
#ifndef J3D_DENSIFY_DECLARATION_H
#define J3D_DENSIFY_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_densify_problem {
  j3d_integer unused;
} j3d_densify_problem;

/* densify_tally: Each visible Gaussian adds the length of its gradient on the screen, by half-images, to its sum, and 1 to its count. */
typedef struct j3d_densify_tally_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_integer width;               /* from 1 to 32768 */
  j3d_integer height;              /* from 1 to 32768 */
  j3d_tensor radii;                /* in: i32 [gaussians]. Above 0 if visible */
  j3d_tensor screen_gradients;     /* in: f32 [gaussians, 2]. By pixels */
  j3d_tensor statistics;           /* in and out: f32 [gaussians, 2]. The sum and the count */
  j3d_tensor skip;                 /* in, optional: i32. Unless this is 0, nothing changes */
} j3d_densify_tally_call;
#define J3D_DENSIFY_TALLY_CALL_INIT \
  {{sizeof(j3d_densify_tally_call), "densify_tally", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* densify_choose: Lists the next generation, with each new Gaussian beside its parent. If room is short, the steepest grow. */
typedef struct j3d_densify_choose_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_integer capacity;            /* from 0 to 268435456. At least `gaussians` */
  double threshold;                /* from 0 to 3.4028235e38. One whose sum over its count is above this grows */
  double split_log_scale;          /* from -inf to inf. It is split if a scale is above this, and else cloned */
  double most_log_scale;           /* from -inf to inf. One is pruned if a scale is above this, even once split */
  double least_logit_opacity;      /* from -inf to inf. Or if its opacity is below this */
  j3d_tensor log_scales;           /* in: f32 [gaussians, 3] */
  j3d_tensor logit_opacities;      /* in: f32 [gaussians] */
  j3d_tensor statistics;           /* in: f32 [gaussians, 2] */
  j3d_tensor origins;              /* out: i32 [capacity, 2]. Each one's old row; and 0 if it is that Gaussian, 1 if its clone, or 2 if one of its halves */
  j3d_tensor count;                /* out: i32 */
} j3d_densify_choose_call;
#define J3D_DENSIFY_CHOOSE_CALL_INIT \
  {{sizeof(j3d_densify_choose_call), "densify_choose", J3D_NONE}, 0, 0, 0.0002, 0, 3e38, -5.2933048, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* densify_gather: Carries any tensor with a row a Gaussian to the next generation. A row from outside it is zeros. */
typedef struct j3d_densify_gather_call {
  j3d_call head;
  j3d_integer gaussians;           /* extent, from 0 to 268435456 */
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer columns;             /* extent, from 1 to 4096 */
  j3d_integer zero_new;            /* 0 or 1. Clones and halves get zeros, as an optimizer's moments should */
  j3d_tensor origins;              /* in: i32 [rows, 2] */
  j3d_tensor values;               /* in: f32 [gaussians, columns] */
  j3d_tensor gathered;             /* out: f32 [rows, columns] */
} j3d_densify_gather_call;
#define J3D_DENSIFY_GATHER_CALL_INIT \
  {{sizeof(j3d_densify_gather_call), "densify_gather", J3D_NONE}, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE}

/* densify_split: After gathering, moves each half to a draw from its parent's distribution, and divides its scales by 1.6. */
typedef struct j3d_densify_split_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer seed;                /* from 0 to 2147483647 */
  j3d_tensor origins;              /* in: i32 [rows, 2] */
  j3d_tensor quats;                /* in: f32 [rows, 4]. As w, x, y, z, of any length */
  j3d_tensor means;                /* in and out: f32 [rows, 3] */
  j3d_tensor log_scales;           /* in and out: f32 [rows, 3] */
} j3d_densify_split_call;
#define J3D_DENSIFY_SPLIT_CALL_INIT \
  {{sizeof(j3d_densify_split_call), "densify_split", J3D_NONE}, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
