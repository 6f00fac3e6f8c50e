/* Generated from the declaration of sparse_add. Do not edit. */
#ifndef J3D_SPARSE_ADD_DECLARATION_H
#define J3D_SPARSE_ADD_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_sparse_add_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
  j3d_integer channels;            /* from 1 to 65536 */
  j3d_integer dims;                /* from 1 to 4 */
} j3d_sparse_add_problem;

/* sparse_add: Gives each distinct site one row, in order of first appearance. */
typedef struct j3d_sparse_add_call {
  j3d_call head;
  j3d_integer batch;               /* from 1 to 2147483647. The number of samples */
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647 */
  j3d_integer a_sites;             /* extent, from 0 to 268435456 */
  j3d_tensor a_coords;             /* in: i32 [a_sites, 1 + dims] */
  j3d_tensor a_features;           /* in: dtype [a_sites, channels] */
  j3d_integer b_sites;             /* extent, from 0 to 268435456 */
  j3d_tensor b_coords;             /* in: i32 [b_sites, 1 + dims] */
  j3d_tensor b_features;           /* in: dtype [b_sites, channels] */
  j3d_integer capacity;            /* from 0 to 268435456. The most rows that are kept */
  j3d_tensor coords;               /* out: i32 [capacity, 1 + dims] */
  j3d_tensor features;             /* out: dtype [capacity, channels] */
  j3d_tensor count;                /* out: i32. The rows in use */
  j3d_tensor a_places;             /* out, optional: i32 [a_sites]. The row that each joined, or -1 */
  j3d_tensor b_places;             /* out, optional: i32 [b_sites] */
  j3d_tensor uncapped_count;       /* out, optional: i32. The rows without `capacity`. If it is given, more is no fault */
} j3d_sparse_add_call;
#define J3D_SPARSE_ADD_CALL_INIT \
  {{sizeof(j3d_sparse_add_call), "sparse_add", J3D_NONE}, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* sparse_add_backward: Each row gets the gradient of the row that it joined. */
typedef struct j3d_sparse_add_backward_call {
  j3d_call head;
  j3d_integer sites;               /* extent, from 0 to 2147483647 */
  j3d_tensor grad_features;        /* in: dtype [sites, channels] */
  j3d_integer a_sites;             /* extent, from 0 to 2147483647 */
  j3d_tensor a_places;             /* in, optional: i32 [a_sites]. The row that each joined, or -1 */
  j3d_tensor grad_a_features;      /* out, optional, if a_places: dtype [a_sites, channels] */
  j3d_integer b_sites;             /* extent, from 0 to 2147483647 */
  j3d_tensor b_places;             /* in, optional: i32 [b_sites] */
  j3d_tensor grad_b_features;      /* out, optional, if b_places: dtype [b_sites, channels] */
} j3d_sparse_add_backward_call;
#define J3D_SPARSE_ADD_BACKWARD_CALL_INIT \
  {{sizeof(j3d_sparse_add_backward_call), "sparse_add_backward", J3D_NONE}, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE}

#endif
