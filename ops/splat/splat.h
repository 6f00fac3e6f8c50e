/* What the parts of the rasterizer's host side share. */
#pragma once

#include <jit3d/splat.h>

#include "autotune/operation.h"
#include "ops/common/buffers.h"
#include "templates/splat/describe.h"
#include "templates/splat/splat.h"

extern const Operation SPLAT;

/* The templates that a variant launches. */
typedef enum {
  BLEND_BACKWARD,
  PROJECT_BACKWARD,
  ADD_INTEGERS, /* if deterministic, when BLEND_BACKWARD only finds their units */
  BLEND,
  PROJECT,
  BINS,
  SORT,
  DESCRIBE, /* in gsplat's convention */
  CAMERA,   /* in Inria's */
  PART_COUNT
} SplatPart;

/* A plan's static parameters, and where it runs. */
typedef struct {
  j3d_context *context;
  j3d_splat_desc desc; /* its flags are 0 or 1 */
  bool deterministic;
} Rasterizer;

typedef struct {
  size_t state, workspace;
} SplatBytes;

static inline int64_t splat_colours(const j3d_splat_desc *desc) {
  return desc->features ? desc->features : 3;
}

static inline int64_t splat_sh_floats(const j3d_splat_desc *desc) {
  return 3 * (int64_t)(desc->sh_degree + 1) * (desc->sh_degree + 1);
}

/* ---- problem.c ---- */

j3d_status splat_problem(const j3d_context *context, const j3d_splat_desc *desc, Problem *problem);
j3d_status rasterizer_of(j3d_context *context, const Params *problem, Rasterizer *rasterizer);
j3d_status splat_requests(const Params *problem, const Variant *variant, Request *requests, int *count);
const Module *splat_module(const Rasterizer *rasterizer, const LoadedVariant *variant, SplatPart part);

enum { SPLAT_FIELD_COUNT = 10 };
extern const ProblemField SPLAT_FIELDS[SPLAT_FIELD_COUNT];

/* ---- checks.c ---- */

j3d_status splat_check_sizes(const j3d_splat_args *args);
j3d_status splat_check_marking(const j3d_splat_args *args, const uint8_t *visible);
j3d_status splat_check_packing(const j3d_splat_desc *desc, const j3d_splat_matrices *matrices);
j3d_status splat_check_describing(const j3d_splat_desc *desc, const j3d_splat_args *args,
                                  const j3d_splat_description *description);
/* These two leave the sizes of the state and the workspace unchecked. */
j3d_status splat_check_forward(const j3d_splat_desc *desc, const j3d_splat_args *args, SplatBytes bytes);
j3d_status splat_check_backward(const j3d_splat_desc *desc, const j3d_splat_args *args,
                                const j3d_splat_gradients *gradients, SplatBytes bytes);

/* ---- arguments.c: from checked arguments to the kernels' ---- */

/* Without a variant, they suit any. */
SplatBytes splat_bytes(const Rasterizer *rasterizer, const Variant *variant, const j3d_splat_args *args);
int64_t splat_sum_count(const Rasterizer *rasterizer, const j3d_splat_args *args);
/* Enough for marking. */
SplatArgs splat_view_args(const Rasterizer *rasterizer, const j3d_splat_args *args);
SplatArgs splat_forward_args(const Rasterizer *rasterizer, const Variant *variant,
                             const j3d_splat_args *args);
SplatDescribeArgs splat_describe_args(const Rasterizer *rasterizer, const Variant *variant,
                                      const j3d_splat_args *args, const j3d_splat_description *description);
SplatBackwardArgs splat_backward_args(const Rasterizer *rasterizer, const Variant *variant,
                                      const j3d_splat_args *args, const j3d_splat_gradients *gradients);

/* ---- launch.c ---- */

j3d_status splat_launch_forward(const Rasterizer *rasterizer, const LoadedVariant *variant,
                                const j3d_splat_args *args, bool is_overflow_a_fault, j3d_stream stream);
j3d_status splat_launch_backward(const Rasterizer *rasterizer, const LoadedVariant *variant,
                                 const j3d_splat_args *args, const j3d_splat_gradients *gradients,
                                 j3d_stream stream);
j3d_status splat_launch_marking(const Rasterizer *rasterizer, const LoadedVariant *variant,
                                const j3d_splat_args *args, uint8_t *visible, j3d_stream stream);
j3d_status splat_launch_packing(const Rasterizer *rasterizer, const LoadedVariant *variant,
                                const j3d_splat_matrices *matrices, j3d_stream stream);
j3d_status splat_launch_describing(const Rasterizer *rasterizer, const LoadedVariant *variant,
                                   const j3d_splat_args *args, const j3d_splat_description *description,
                                   j3d_stream stream);
