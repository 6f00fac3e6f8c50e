/* Generated from the declaration of fps. Do not edit. */
#ifndef J3D_FPS_DECLARATION_H
#define J3D_FPS_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_fps_problem {
  j3d_integer dtype;               /* f16, bf16, f32 or f64 */
  j3d_integer dims;                /* from 1 to 65536 */
  j3d_integer few_samples;         /* 0 or 1. Whether a cloud gets at most 512 */
} j3d_fps_problem;

#define J3D_FPS_PADDING_NONE 0
#define J3D_FPS_PADDING_MINUS_ONE 1
#define J3D_FPS_PADDING_FIRST_POINT 2
/* fps: After the start, takes again and again the point that is farthest from all samples so far. */
typedef struct j3d_fps_call {
  j3d_call head;
  j3d_integer clouds;              /* from 0 to 1073741823. They share the rows equally unless told otherwise */
  j3d_integer samples;             /* from 0 to 2147483647. Of each cloud, or with `sample_offsets` of all */
  j3d_integer rows;                /* extent, from 0 to 1073741823 */
  j3d_tensor points;               /* in: dtype [rows, dims]. Cloud after cloud */
  j3d_tensor lengths;              /* in, optional: i32 [clouds]. How much of its share each cloud uses */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins */
  j3d_tensor sample_counts;        /* in, optional: i32 [clouds]. The rest of a row is -1 */
  j3d_tensor sample_offsets;       /* in, optional: i32 [clouds + 1]. Where each cloud's samples begin */
  j3d_tensor starts;               /* in, optional: i32 [clouds]. In place of `start` */
  j3d_integer start;               /* from 0 to 2147483647. Each cloud's first sample */
  j3d_integer padding;             /* none, minus_one or first_point. What follows a short cloud's last point */
  j3d_integer global_indices;      /* 0 or 1. Indices are rows of `points`, and not counted within each cloud */
  j3d_integer index_dtype;         /* i32 or i64 */
  j3d_integer largest_cloud;       /* from 0 to 9223372036854775807. With `offsets`: about how large, if known */
  j3d_integer most_samples;        /* from 0 to 9223372036854775807. About the most that one cloud gets, if not `samples` */
  j3d_tensor indices;              /* out: index_dtype [clouds if !sample_offsets, samples] */
  j3d_tensor gathered;             /* out, optional: dtype [clouds if !sample_offsets, samples, dims]. The sampled points */
} j3d_fps_call;
#define J3D_FPS_CALL_INIT \
  {{sizeof(j3d_fps_call), "fps", J3D_NONE}, 1, 0, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, 0, 0, 0, 6, 0, 0, J3D_NONE, J3D_NONE}

#endif
