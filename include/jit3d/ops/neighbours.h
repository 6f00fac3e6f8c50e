/* Generated from the declaration of neighbours. Do not edit. */
#ifndef J3D_NEIGHBOURS_DECLARATION_H
#define J3D_NEIGHBOURS_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_neighbours_problem {
  j3d_integer unused;
} j3d_neighbours_problem;

/* point_index: Sorts each cloud's points into a tree of boxes, for any number of searches. It keeps a copy of them. */
typedef struct j3d_point_index_call {
  j3d_call head;
  j3d_integer clouds;              /* from 1 to 16777216. They share the rows equally unless told otherwise */
  j3d_integer rows;                /* extent, from 0 to 268435456 */
  j3d_tensor points;               /* in: f32 [rows, 3]. Cloud after cloud. One that is not finite is nobody's neighbour */
  j3d_tensor offsets;              /* in, optional: i32 [clouds + 1]. Where each cloud begins, from 0 to `rows` */
  j3d_buffer index;                /* out */
} j3d_point_index_call;
#define J3D_POINT_INDEX_CALL_INIT \
  {{sizeof(j3d_point_index_call), "point_index", J3D_NONE}, 1, 0, J3D_NONE, J3D_NONE, J3D_NONE}

/* knn: The nearest points of each query's cloud, nearest first. The lowest row wins a tie. */
typedef struct j3d_knn_call {
  j3d_call head;
  j3d_integer clouds;              /* from 1 to 16777216. As the index has */
  j3d_integer rows;                /* from 0 to 268435456. Likewise */
  j3d_buffer index;                /* in */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_tensor queries;              /* in, optional: f32 [query_rows, 3]. Cloud after cloud, or else the points are their own. One that is not finite has no neighbours */
  j3d_tensor query_offsets;        /* in, optional, if queries: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_integer global_indices;      /* 0 or 1. Indices are rows of `points`, and not counted within each cloud */
  j3d_integer k;                   /* from 1 to 65536 */
  j3d_tensor indices;              /* out: i32 [queries ? query_rows : rows, k]. -1 where there are too few */
  j3d_tensor squared_distances;    /* out, optional: f32 [queries ? query_rows : rows, k]. Infinite there */
} j3d_knn_call;
#define J3D_KNN_CALL_INIT \
  {{sizeof(j3d_knn_call), "knn", J3D_NONE}, 1, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, 0, 0, J3D_NONE, J3D_NONE}

#define J3D_NEIGHBOURS_REGION_OPEN_BALL 0
#define J3D_NEIGHBOURS_REGION_CLOSED_BALL 1
#define J3D_NEIGHBOURS_REGION_CLOSED_CUBE 2
#define J3D_NEIGHBOURS_PADDING_FIRST 0
#define J3D_NEIGHBOURS_PADDING_MINUS_ONE 1
/* ball_query: The lowest rows of each query's cloud that lie within a radius, in ascending order. */
typedef struct j3d_ball_query_call {
  j3d_call head;
  j3d_integer clouds;              /* from 1 to 16777216. As the index has */
  j3d_integer rows;                /* from 0 to 268435456. Likewise */
  j3d_buffer index;                /* in */
  j3d_integer query_rows;          /* extent, from 0 to 268435456 */
  j3d_tensor queries;              /* in, optional: f32 [query_rows, 3]. Cloud after cloud, or else the points are their own. One that is not finite has no neighbours */
  j3d_tensor query_offsets;        /* in, optional, if queries: i32 [clouds + 1]. Where each cloud's queries begin */
  j3d_integer global_indices;      /* 0 or 1. Indices are rows of `points`, and not counted within each cloud */
  j3d_integer samples;             /* from 1 to 65536 */
  double radius;                   /* from 0 to 3.4028235e38 */
  j3d_integer region;              /* open_ball, closed_ball or closed_cube. A cube is two radii wide */
  double inner_radius;             /* from 0 to 3.4028235e38. Leaves out nearer points, but for those at the query itself */
  j3d_integer padding;             /* first or minus_one. What fills spare places. An empty region has only -1 */
  j3d_tensor indices;              /* out: i32 [queries ? query_rows : rows, samples] */
  j3d_tensor counts;               /* out, optional: i32 [queries ? query_rows : rows]. The places that are not padding */
} j3d_ball_query_call;
#define J3D_BALL_QUERY_CALL_INIT \
  {{sizeof(j3d_ball_query_call), "ball_query", J3D_NONE}, 1, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, 0, 0, 0, 0, 0, 0, J3D_NONE, J3D_NONE}

#endif
