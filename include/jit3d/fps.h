/* Farthest point sampling, with the same indices on every variant and backend:
 *  - the first sample is point 0, and each next one is the point farthest from all samples so far;
 *  - a distance is (dx*dx + dy*dy) + dz*dz with every operation rounded to f32, and the lowest index wins
 * ties;
 *  - no point is chosen twice, so repeated points come late, and points that are not finite come last. */
#ifndef JIT3D_FPS_H
#define JIT3D_FPS_H

#include "core.h"

typedef struct j3d_fps_plan j3d_fps_plan;

typedef struct j3d_fps_desc {
  size_t size;
  j3d_dtype dtype;     /* f32 */
  j3d_sizes points;    /* per cloud */
  const char *variant; /* for experiments: run this one, as j3d_variants spells it */
  j3d_stream stream;   /* planning does not tune while this stream is capturing */
} j3d_fps_desc;

/* May compile and tune. The plan is immutable: any threads and streams may share it. */
J3D_API j3d_status j3d_fps_plan_create(j3d_context *context, const j3d_fps_desc *desc, j3d_fps_plan **plan);
J3D_API void j3d_fps_plan_destroy(j3d_fps_plan *plan);
J3D_API j3d_status j3d_fps_plan_choice(const j3d_fps_plan *plan, int64_t points, j3d_choice *choice);

/* The workspace for up to `clouds` clouds of up to `points` points (at most 2^30) each. */
J3D_API j3d_status j3d_fps_workspace_bytes(const j3d_fps_plan *plan, int64_t clouds, int64_t points,
                                           size_t *bytes);

typedef struct j3d_fps_args {
  size_t size;
  j3d_tensor points;  /* in: [clouds * N, 3], cloud after cloud; `device_rows` needs a single cloud */
  j3d_tensor indices; /* out: i32 [clouds, M], counted within each cloud; M <= N */
  void *workspace;    /* device memory, aligned to 16 bytes */
  size_t workspace_bytes;
} j3d_fps_args;

/* Only queues work, so it can be captured in a graph. If a count on the device is below M, the indices past
 * it are -1 and j3d_check reports it. */
J3D_API j3d_status j3d_fps(const j3d_fps_plan *plan, const j3d_fps_args *args, j3d_stream stream);

#endif
