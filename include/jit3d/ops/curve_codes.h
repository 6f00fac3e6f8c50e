/* Generated from the declaration of curve_codes. Do not edit. */
#ifndef J3D_CURVE_CODES_DECLARATION_H
#define J3D_CURVE_CODES_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_curve_codes_problem {
  j3d_integer unused;
} j3d_curve_codes_problem;

/* curve_codes: A code is a cell's place along a curve through a cube of 2^depth cells a side, with its sample above that. */
typedef struct j3d_curve_codes_call {
  j3d_call head;
  j3d_integers curves;             /* one number an axis, as in 3x3x3, each from 0 to 3. 0 is Z-order and 1 Hilbert's; 2 and 3 swap x and y first */
  j3d_integer depth;               /* from 1 to 21. The low bits of each coordinate that count */
  j3d_integer coord_dtype;         /* i32 or i64 */
  j3d_integer batch_dtype;         /* i32 or i64 */
  j3d_integer rows;                /* extent, from 0 to 268435455 */
  j3d_tensor coords;               /* in: coord_dtype [rows, 3] */
  j3d_tensor batch;                /* in, optional: batch_dtype [rows]. Each row's sample */
  j3d_tensor codes;                /* out: i64 [len(curves), rows] */
} j3d_curve_codes_call;
#define J3D_CURVE_CODES_CALL_INIT \
  {{sizeof(j3d_curve_codes_call), "curve_codes", J3D_NONE}, {1, {0}}, 16, 4, 6, 0, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
