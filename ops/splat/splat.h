/* What the parts of the rasterizer's host side share. */
#pragma once

#include <string.h>

#include <jit3d/ops/splat.h>
#include <jit3d/splat.h>

#include "ops/core/trial.h"
#include "templates/splat/describe.h"
#include "templates/splat/splat.h"

/* The templates that a variant launches. */
typedef enum {
  BLEND_BACKWARD,
  PROJECT_BACKWARD,
  ADD_INTEGERS, /* if deterministic, when BLEND_BACKWARD only finds their units */
  BLEND,
  PROJECT,
  BINS,
  SORT,
  SORT_LONG,
  DESCRIBE, /* in gsplat's convention */
  CAMERA,
  PART_COUNT
} SplatPart;

static inline int64_t splat_colours(const j3d_splat_problem *problem) {
  return problem->features ? problem->features : 3;
}

static inline bool adds_integers(const j3d_splat_problem *problem) {
  return problem->backward && problem->deterministic;
}

/* The calls of splat, splat_backward and splat_describe all begin with the scene. */
enum { SCENE_BYTES = offsetof(j3d_splat_call, pair_capacity) };
_Static_assert(offsetof(j3d_splat_backward_call, pair_capacity) == SCENE_BYTES &&
                   offsetof(j3d_splat_describe_call, radii) == SCENE_BYTES,
               "");

static inline j3d_splat_call scene_in(const void *call) {
  j3d_splat_call scene = {0};
  memcpy(&scene, call, SCENE_BYTES);
  return scene;
}

/* ---- problem.c ---- */

j3d_status splat_check_problem(const j3d_splat_problem *problem);
j3d_status splat_requests(const Problem *problem, const Variant *variant, Request *requests, int *count);
const Module *splat_module(const j3d_run *run, SplatPart part);

/* A variant's `bound`: the pixels of a bin. */
typedef struct {
  int64_t width, height;
} BinShape;

/* ---- arguments.c: from checked calls to the kernels' arguments ---- */

typedef struct {
  size_t state, forward_workspace, backward_workspace;
} SplatBytes;

SplatBytes splat_bytes(const j3d_run *run, const j3d_splat_call *call);
/* Of a scene whose every Gaussian fills every image. */
int64_t splat_most_pairs(const j3d_run *run, const j3d_splat_call *call);
int64_t splat_sum_count(const j3d_run *run, const j3d_splat_call *call);
/* Enough for marking. */
SplatArgs splat_view_args(const j3d_run *run, const j3d_splat_call *call);
SplatArgs splat_forward_args(const j3d_run *run, const j3d_splat_call *call);
SplatDescribeArgs splat_describe_args(const j3d_run *run);
SplatBackwardArgs splat_backward_args(const j3d_run *run);
SplatSpreadArgs splat_spread_args(const j3d_run *run);

/* The forward call that a backward one follows, without its images. */
j3d_splat_call splat_forward_of(const j3d_splat_backward_call *call);

/* ---- launch.c. A run's `extra` is a j3d_splat_timings, or NULL. ---- */

j3d_hook splat_launch_forward, splat_launch_backward, splat_launch_marking, splat_launch_packing,
    splat_launch_pinholes, splat_launch_describing, splat_launch_spreading;

/* ---- sample.c. These are Implementation's. ---- */

j3d_status splat_size_of_data(const void *problem, const j3d_tuning_data *data, int64_t *size);
j3d_status splat_shape_sample(Trial *trial, const Sample *sample);
void splat_tolerance(const j3d_run *run, const j3d_tensor *output, Tolerance *tolerance);
