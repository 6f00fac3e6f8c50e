/* Launching farthest point sampling: what plans and the tuner share. */
#pragma once

#include <jit3d/fps.h>

#include "autotune/operation.h"
#include "ops/common/buffers.h"

extern const Operation FPS;

enum { MAX_POINTS = 1 << 30 };

static inline size_t fps_workspace_bytes(int64_t clouds, int64_t points) {
  return (size_t)(clouds * points) * sizeof(float);
}

/* The arguments have been checked, and there is at least one cloud. */
j3d_status fps_launch(j3d_context *context, const LoadedVariant *variant, const j3d_fps_args *args,
                      j3d_stream stream);
