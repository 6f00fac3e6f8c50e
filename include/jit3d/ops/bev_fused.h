/* Generated from the declaration of bev_fused. Do not edit. */
#ifndef J3D_BEV_FUSED_DECLARATION_H
#define J3D_BEV_FUSED_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_bev_fused_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
  j3d_integer channels;            /* from 1 to 65536 */
  j3d_integer channels_first;      /* 0 or 1 */
  j3d_integer deterministic;       /* 0 or 1 */
} j3d_bev_fused_problem;

#define J3D_BEV_FUSED_PASSES_BOTH 0
#define J3D_BEV_FUSED_PASSES_FORWARD 1
#define J3D_BEV_FUSED_PASSES_BACKWARD 2
/* bev_fused_map: Where each point goes, from one of the four sources that jit3d/bev.h describes. */
typedef struct j3d_bev_fused_map_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647 */
  j3d_integers cells;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647. Along z, x and y, or with `y_before_x` z, y and x */
  j3d_integer y_before_x;          /* 0 or 1 */
  j3d_integer passes;              /* both, forward or backward. A map for one is quicker to build */
  j3d_integer points;              /* from 0 to 268435455. Those outside the grid included */
  j3d_integer depths;              /* from 0 to 2147483647. Where points are [images, depths, height, width] */
  j3d_integer height;              /* from 0 to 2147483647 */
  j3d_integer width;               /* from 0 to 2147483647 */
  j3d_tensor coords;               /* in, optional: i32 [points, 4]. As x, y, z, batch */
  j3d_tensor positions;            /* in, optional: f32 [points, 3] */
  j3d_reals lower;                 /* one number an axis, each from -3.4028235e38 to 3.4028235e38 */
  j3d_reals step;                  /* one number an axis, each from 1e-45 to 3.4028235e38 */
  j3d_integer intervals;           /* extent, from 0 to 2147483647 */
  j3d_tensor starts;               /* in, optional: i32 [intervals] */
  j3d_tensor lengths;              /* in, if starts: i32 [intervals] */
  j3d_integer ranks;               /* extent, from 0 to 2147483647 */
  j3d_tensor ranks_bev;            /* in, optional: i32 [ranks] */
  j3d_tensor ranks_depth;          /* in, if ranks_bev: i32 [ranks] */
  j3d_tensor ranks_feat;           /* in, optional, if ranks_bev: i32 [ranks] */
  j3d_buffer map;                  /* out */
} j3d_bev_fused_map_call;
#define J3D_BEV_FUSED_MAP_CALL_INIT \
  {{sizeof(j3d_bev_fused_map_call), "bev_fused_map", J3D_NONE}, 0, J3D_NONE, 0, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, {3, {0,0,0}}, {3, {1,1,1}}, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#define J3D_BEV_FUSED_SOURCE_POINTS 0
#define J3D_BEV_FUSED_SOURCE_INTERVALS 1
#define J3D_BEV_FUSED_SOURCE_RANKS 2
/* bev_fused: Each cell gets the sum of its points, each a depth times its pixel's features. The scalars are those that the map was built with. */
typedef struct j3d_bev_fused_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647 */
  j3d_integers cells;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647. Along z, x and y, or with `y_before_x` z, y and x */
  j3d_integer passes;              /* both, forward or backward. A map for one is quicker to build */
  j3d_integer source;              /* points, intervals or ranks. The first is `coords` alone or `positions` */
  j3d_integer images;              /* from 0 to 268435455 */
  j3d_integer depths;              /* from 1 to 268435455 */
  j3d_integer height;              /* from 1 to 268435455 */
  j3d_integer width;               /* from 1 to 268435455 */
  j3d_buffer map;                  /* in */
  j3d_tensor features;             /* in: dtype [images, height, width, channels] */
  j3d_tensor depth;                /* in: dtype [images, depths, height, width] */
  j3d_tensor grid;                 /* out: dtype [batch, channels if channels_first, cells, channels if !channels_first] */
} j3d_bev_fused_call;
#define J3D_BEV_FUSED_CALL_INIT \
  {{sizeof(j3d_bev_fused_call), "bev_fused", J3D_NONE}, 0, J3D_NONE, 0, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* bev_fused_backward: A dropped point gets zero. */
typedef struct j3d_bev_fused_backward_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647 */
  j3d_integers cells;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647. Along z, x and y, or with `y_before_x` z, y and x */
  j3d_integer passes;              /* both, forward or backward. A map for one is quicker to build */
  j3d_integer source;              /* points, intervals or ranks. The first is `coords` alone or `positions` */
  j3d_integer images;              /* from 0 to 268435455 */
  j3d_integer depths;              /* from 1 to 268435455 */
  j3d_integer height;              /* from 1 to 268435455 */
  j3d_integer width;               /* from 1 to 268435455 */
  j3d_buffer map;                  /* in */
  j3d_tensor features;             /* in: dtype [images, height, width, channels] */
  j3d_tensor depth;                /* in: dtype [images, depths, height, width] */
  j3d_tensor grad_grid;            /* in: dtype [batch, channels if channels_first, cells, channels if !channels_first] */
  j3d_tensor grad_features;        /* out, optional: dtype [images, height, width, channels] */
  j3d_tensor grad_depth;           /* out, optional: dtype [images, depths, height, width] */
} j3d_bev_fused_backward_call;
#define J3D_BEV_FUSED_BACKWARD_CALL_INIT \
  {{sizeof(j3d_bev_fused_backward_call), "bev_fused_backward", J3D_NONE}, 0, J3D_NONE, 0, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
