/* Generated from the declaration of map. Do not edit. */
#ifndef J3D_MAP_DECLARATION_H
#define J3D_MAP_DECLARATION_H

#include <jit3d/op.h>

#define J3D_MAP_KIND_SUBMANIFOLD 0
#define J3D_MAP_KIND_REGULAR 1
#define J3D_MAP_KIND_TRANSPOSED 2
typedef struct j3d_map_problem {
  j3d_integer kind;                /* submanifold, regular or transposed */
  j3d_integers kernel;             /* one number an axis, as in 3x3x3, each from 1 to 4095. Up to 4095 taps in all */
  j3d_integers stride;             /* one number an axis, as in 3x3x3, each from 1 to 4095. One for all axes or one for each */
  j3d_integers dilation;           /* one number an axis, as in 3x3x3, each from 1 to 4095. Likewise */
  j3d_integer inverse;             /* 0 or 1. Leave room for inverse convolutions */
  j3d_integer backward;            /* 0 or 1. Leave room for those and for gradients */
} j3d_map_problem;

/* submanifold_map: The outputs are the input sites, row for row. */
typedef struct j3d_submanifold_map_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647 */
  j3d_integers spacing;            /* one number an axis, as in 3x3x3, each from 1 to 2147483647. A dilation that is not compiled in */
  j3d_integer sites;               /* extent, from 0 to 268435456 */
  j3d_tensor coords;               /* in: i32 [sites, 1 + len(kernel)]. The sample and then each axis */
  j3d_buffer buffer;               /* out. Keep it for as long as the map is used */
  j3d_handle *map;                 /* out */
  j3d_integer lean;                /* 0 or 1. Keep the buffer small, by building and preparing in a workspace. Not with `backward` */
  j3d_integer serial;              /* 0 or 1. Its layers will run one after another, even if not on this stream */
} j3d_submanifold_map_call;
#define J3D_SUBMANIFOLD_MAP_CALL_INIT \
  {{sizeof(j3d_submanifold_map_call), "submanifold_map", J3D_NONE}, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE, 0, 0, 0}

/* strided_map: A regular or transposed map, whose outputs are in the order of the first input to reach each. */
typedef struct j3d_strided_map_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647 */
  j3d_integers padding;            /* one number an axis, as in 3x3x3, each from 0 to 2147483647 */
  j3d_integers output_padding;     /* one number an axis, as in 3x3x3, each from 0 to 2147483647. Of a transposed map */
  j3d_integer sites;               /* extent, from 0 to 268435456 */
  j3d_tensor coords;               /* in: i32 [sites, 1 + len(kernel)]. The sample and then each axis */
  j3d_integer capacity;            /* from 0 to 268435456. The most outputs that are kept */
  j3d_tensor out_coords;           /* out: i32 [capacity, 1 + len(kernel)] */
  j3d_tensor out_rows;             /* out: i32. The rows in use */
  j3d_buffer buffer;               /* out. Keep it for as long as the map is used */
  j3d_handle *map;                 /* out */
  j3d_integer lean;                /* 0 or 1. Keep the buffer small, by building and preparing in a workspace. Not with `backward` */
  j3d_integer serial;              /* 0 or 1. Its layers will run one after another, even if not on this stream */
  j3d_tensor uncapped_count;       /* out, optional: i32. The rows without `capacity`. If it is given, more is no fault */
} j3d_strided_map_call;
#define J3D_STRIDED_MAP_CALL_INIT \
  {{sizeof(j3d_strided_map_call), "strided_map", J3D_NONE}, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, 0, J3D_NONE}

/* row_map: Links each row to itself alone, which makes a convolution of one tap a linear layer. */
typedef struct j3d_row_map_call {
  j3d_call head;
  j3d_integer rows;                /* from 0 to 268435456 */
  j3d_tensor count;                /* in, optional: i32. The rows in use */
  j3d_integer serial;              /* 0 or 1. Its layers will run one after another, even if not on this stream */
  j3d_buffer buffer;               /* out. Keep it for as long as the map is used */
  j3d_handle *map;                 /* out */
} j3d_row_map_call;
#define J3D_ROW_MAP_CALL_INIT \
  {{sizeof(j3d_row_map_call), "row_map", J3D_NONE}, 0, J3D_NONE, 0, J3D_NONE, 0}

#endif
