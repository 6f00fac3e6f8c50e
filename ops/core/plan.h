/* The one kind of plan. Each family's own plan type is a name for it. */
#pragma once

#include "ops/core/declaration.h"

struct j3d_variant {
  const j3d_operation_plan *plan;
  const LoadedVariant *loaded;
  void *bound; /* as the implementation's `bind` left it */
};

struct j3d_operation_plan {
  j3d_context *context;
  Problem problem;
  Selection selection;
  j3d_variant variants[LAST_BUCKET + 1]; /* beside the selection's */
  bool is_for_sample;                    /* it runs a declaration's case, and no caller's work */
  j3d_operation_plan *inner;             /* optional: another that it launches, and owns */
  const void *description;               /* optional: the typed one that it was made from */
};

static inline const Declaration *plan_declaration(const j3d_operation_plan *plan) {
  return declaration_of(plan->problem.operation);
}

static inline const j3d_variant *plan_pick(const j3d_operation_plan *plan, int64_t size, bool is_a_bound) {
  return &plan->variants[selection_pick(&plan->selection, size, is_a_bound)];
}

static inline const Module *const *run_modules(const j3d_run *run) { return run->variant->loaded->modules; }

/* A `description` begins with its size, and is copied. A failure leaves `*plan` NULL. */
j3d_status plan_create(j3d_context *context, const Problem *problem, const PlanOptions *options,
                       const void *description, j3d_operation_plan **plan);

/* ---- For the typed calls ---- */

/* Its parameters are formatted as "NAME=VALUE ...". */
j3d_status problem_of(const char *operation, Problem *problem, const char *format, ...) PRINTF_LIKE(3);

static inline j3d_operation_plan *untyped(const void *plan) { return (j3d_operation_plan *)plan; }

/* How each call that creates a plan begins. */
#define READ_DESCRIPTION(type, known, desc, plan)                                                            \
  (!(plan) ? FAIL(J3D_ERROR_ARGUMENT, "%s: `plan` is NULL", __func__)                                        \
           : (*(plan) = NULL, READ_SIZED(type, known, desc)) ?: ((known)->size = sizeof(type), J3D_OK))

#define PLAN_OPTIONS(desc, member)                                                                           \
  ((PlanOptions){.sizes = (desc).member, .pinned = (desc).variant, .stream = (desc).stream})

/* For an operation with one variant. */
#define ANY_SIZE ((PlanOptions){.sizes.max = 1})

/* Gives the plan under its typed name. */
#define TYPED_PLAN_CREATE(context, problem, options, description, plan)                                      \
  plan_create(context, problem, options, description, (j3d_operation_plan **)(void *)(plan))

/* The first member of a built-in operator's struct, with the workspace of a typed call's arguments or none.
 */
#define CALL_HEAD(name, args)                                                                                \
  .head = {sizeof(j3d_##name##_call), #name, {(args).workspace, (args).workspace_bytes}}
#define BARE_HEAD(name) .head = {sizeof(j3d_##name##_call), #name, {0}}
