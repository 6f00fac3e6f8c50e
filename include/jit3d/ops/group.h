/* Generated from the declaration of group. Do not edit. */
#ifndef J3D_GROUP_DECLARATION_H
#define J3D_GROUP_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_group_problem {
  j3d_integer dtype;               /* f16, bf16 or f32 */
} j3d_group_problem;

/* group: Copies the rows that each query lists. */
typedef struct j3d_group_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_tensor features;             /* in: dtype [rows, channels]. Cloud after cloud */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_integer channels_first;      /* 0 or 1 */
  j3d_tensor grouped;              /* out: dtype [query_rows, channels if channels_first, samples, channels if !channels_first] */
} j3d_group_call;
#define J3D_GROUP_CALL_INIT \
  {{sizeof(j3d_group_call), "group", J3D_NONE}, 0, 0, J3D_NONE, 0, 0, J3D_NONE, 1, J3D_NONE, J3D_NONE, 0, J3D_NONE}

/* group_backward: Each row gets the sum over the places that list it. */
typedef struct j3d_group_backward_call {
  j3d_call head;
  j3d_integer rows;                /* from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_integer channels_first;      /* 0 or 1 */
  j3d_tensor grad_grouped;         /* in: dtype [query_rows, channels if channels_first, samples, channels if !channels_first] */
  j3d_tensor grad_features;        /* out: dtype [rows, channels] */
} j3d_group_backward_call;
#define J3D_GROUP_BACKWARD_CALL_INIT \
  {{sizeof(j3d_group_backward_call), "group_backward", J3D_NONE}, 0, 0, 0, 0, J3D_NONE, 1, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE}

/* interpolate: Each query gets the weighted sum of the rows that it lists. */
typedef struct j3d_interpolate_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_tensor features;             /* in: dtype [rows, channels]. Cloud after cloud */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_tensor weights;              /* in: f32 [query_rows, samples] */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_tensor mixed;                /* out: dtype [query_rows, channels] */
} j3d_interpolate_call;
#define J3D_INTERPOLATE_CALL_INIT \
  {{sizeof(j3d_interpolate_call), "interpolate", J3D_NONE}, 0, 0, J3D_NONE, 0, 0, J3D_NONE, J3D_NONE, 1, J3D_NONE, J3D_NONE, J3D_NONE}

/* interpolate_backward: Each row gets the weighted sum over the queries that list it. The weights have no gradient. */
typedef struct j3d_interpolate_backward_call {
  j3d_call head;
  j3d_integer rows;                /* from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_tensor weights;              /* in: f32 [query_rows, samples] */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_tensor grad_mixed;           /* in: dtype [query_rows, channels] */
  j3d_tensor grad_features;        /* out: dtype [rows, channels] */
} j3d_interpolate_backward_call;
#define J3D_INTERPOLATE_BACKWARD_CALL_INIT \
  {{sizeof(j3d_interpolate_backward_call), "interpolate_backward", J3D_NONE}, 0, 0, 0, 0, J3D_NONE, J3D_NONE, 1, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* vector_pool: Cuts the cube around each query into a grid, and gives each cell the mean of the listed points in it. */
typedef struct j3d_vector_pool_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_tensor features;             /* in: dtype [rows, channels]. Cloud after cloud */
  j3d_tensor points;               /* in: f32 [rows, 3] */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_tensor queries;              /* in: f32 [query_rows, 3] */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  double radius;                   /* from 1e-30 to 1e30. Half the cube's side */
  j3d_integers grid;               /* one number an axis, as in 3x3x3, each from 1 to 256. Along x, y and z */
  j3d_integer first;               /* 0 or 1. A cell takes only its first point */
  j3d_tensor pooled;               /* out: dtype [query_rows, grid, channels] */
  j3d_tensor steps;                /* out: f32 [query_rows, grid, 3]. The mean from the query to the cell's points */
  j3d_tensor counts;               /* out: i32 [query_rows, grid] */
  j3d_tensor cells;                /* out: i32 [query_rows, samples]. The one that took each listed point, or -1 */
  j3d_tensor shares;               /* out: f32 [query_rows, samples]. The weight of each in its cell */
} j3d_vector_pool_call;
#define J3D_VECTOR_POOL_CALL_INIT \
  {{sizeof(j3d_vector_pool_call), "vector_pool", J3D_NONE}, 0, 0, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, 1, J3D_NONE, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

/* vector_pool_backward: Each row gets its shares of the cells that took it. Positions have no gradient. */
typedef struct j3d_vector_pool_backward_call {
  j3d_call head;
  j3d_integer rows;                /* from 0 to 268435456 */
  j3d_integer channels;            /* extent, from 1 to 65536 */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_integer samples;             /* extent, from 0 to 268435456 */
  j3d_tensor indices;              /* in: i32 [query_rows, samples]. Counted within each cloud. -1 gives zeros, as does 0 in an empty cloud */
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows and the queries equally unless told otherwise */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_tensor query_offsets;        /* in, optional: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_integers grid;               /* one number an axis, as in 3x3x3, each from 1 to 256. Along x, y and z */
  j3d_tensor cells;                /* in: i32 [query_rows, samples]. The one that took each listed point, or -1 */
  j3d_tensor shares;               /* in: f32 [query_rows, samples]. The weight of each in its cell */
  j3d_tensor grad_pooled;          /* in: dtype [query_rows, grid, channels] */
  j3d_tensor grad_features;        /* out: dtype [rows, channels] */
} j3d_vector_pool_backward_call;
#define J3D_VECTOR_POOL_BACKWARD_CALL_INIT \
  {{sizeof(j3d_vector_pool_backward_call), "vector_pool_backward", J3D_NONE}, 0, 0, 0, 0, J3D_NONE, 1, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE, J3D_NONE}

#endif
