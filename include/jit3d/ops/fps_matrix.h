/* Generated from the declaration of fps_matrix. Do not edit. */
#ifndef J3D_FPS_MATRIX_DECLARATION_H
#define J3D_FPS_MATRIX_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_fps_matrix_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
} j3d_fps_matrix_problem;

/* fps_matrix: As `fps` from point 0, with row i of a matrix as the distances from point i. Samples past the last point are 0. */
typedef struct j3d_fps_matrix_call {
  j3d_call head;
  j3d_integer samples;             /* from 0 to 268435456. Of each cloud */
  j3d_integer clouds;              /* extent, from 0 to 1073741823 */
  j3d_integer points;              /* extent, from 0 to 16777216 */
  j3d_tensor distances;            /* in: dtype [clouds, points, points]. Only their order counts. NaN counts as infinite */
  j3d_tensor indices;              /* out: i32 [clouds, samples] */
} j3d_fps_matrix_call;
#define J3D_FPS_MATRIX_CALL_INIT \
  {{sizeof(j3d_fps_matrix_call), "fps_matrix", J3D_NONE}, 0, 0, 0, J3D_NONE, J3D_NONE}

#endif
