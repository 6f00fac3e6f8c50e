/* Farthest point sampling: what plans, launches and the tuner share. */
#pragma once

#include <jit3d/fps.h>

#include "autotune/operation.h"
#include "ops/common/buffers.h"

extern const Operation FPS;

/* Up to FEW_SAMPLES, taking them one at a time can beat sorting the cloud first. */
enum { MAX_POINTS = (1 << 30) - 1, FEW_SAMPLES = 512 };

static inline int64_t fps_clouds(const j3d_fps_args *args) {
  return args->sample_offsets ? args->clouds : args->indices.rows;
}

/* What selects a variant. There is at least one cloud. */
static inline int64_t fps_cloud_size(const j3d_fps_args *args) {
  return args->offsets && args->largest_cloud ? min_i64(args->largest_cloud, args->points.rows)
                                              : ceil_div(args->points.rows, fps_clouds(args));
}

j3d_status fps_requests(const Params *problem, const Variant *variant, Request *requests, int *count);

/* A NULL `variant` stands for the neediest, and a NULL `context` for any device. */
size_t fps_workspace_bytes(const j3d_context *context, const Variant *variant, j3d_dtype dtype,
                           int64_t clouds, int64_t rows);

/* The arguments have been checked, and there is at least one cloud. */
j3d_status fps_launch(j3d_context *context, const LoadedVariant *variant, const j3d_fps_args *args,
                      j3d_stream stream);
