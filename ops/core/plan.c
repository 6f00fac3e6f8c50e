#include "ops/core/plan.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/core/registry.h"
#include "runtime/trace.h"

/* Side by side and at once, so that no later step of a loop stalls. The plans that come to need what fails
 * here report that. */
static j3d_status compile_foreseen(const j3d_operation_plan *plan, const PlanOptions *options) {
  const Forecast forecast = plan_declaration(plan)->implementation->foresee(plan->problem.values);
  const j3d_sizes sizes = {.min = options->sizes.min};
  Params fields = problem_spelled(&plan->problem);
  Problem problem;
  RequestList list = {0};
  j3d_status status = J3D_OK;
  for (int64_t value = forecast.first; status == J3D_OK && value < forecast.end; value++)
    status = params_set_number(&fields, forecast.field, value)
                 ?: problem_make(plan->problem.operation, &fields, &problem)
                 ?: selection_add_requests(plan->context, &problem, &sizes, &list);
  if (status == J3D_OK && list.count)
    status = modules_load(plan->context, list.items, list.count, NULL);
  free(list.items);
  return only_lack_of_memory(status);
}

static j3d_status make_plan(j3d_operation_plan *plan, PlanOptions options) {
  const Implementation *implementation = plan_declaration(plan)->implementation;
  if (implementation->open)
    TRY(implementation->open(plan, &options));
  const int64_t compiled = plan->context->compiled;
  TRY(selection_create(plan->context, &plan->problem, &options, &plan->selection));
  /* A warmed cache holds all that its user asked for, and an emulated device has no cores to spare. */
  if (implementation->foresee && plan->context->compiled > compiled && !options.is_for_sample &&
      !options.pinned && !plan->context->backend->is_emulation)
    TRY(compile_foreseen(plan, &options));
  for (int i = 0; i < plan->selection.variant_count; i++) {
    j3d_variant *variant = &plan->variants[i];
    *variant = (j3d_variant){plan, &plan->selection.variants[i], NULL};
    if (!implementation->bind)
      continue;
    if (!(variant->bound = calloc(1, implementation->bound_bytes)))
      return OUT_OF_MEMORY();
    implementation->bind(variant);
  }
  return J3D_OK;
}

j3d_status plan_create(j3d_context *context, const Problem *problem, const PlanOptions *options,
                       const void *description, j3d_operation_plan **plan) {
  const size_t description_bytes = description ? *(const size_t *)description : 0;
  *plan = NULL;
  TRY(context_require_device(context));
  j3d_operation_plan *made = calloc(1, sizeof *made + description_bytes);
  if (!made)
    return OUT_OF_MEMORY();
  made->context = context;
  made->problem = *problem;
  made->is_for_sample = options->is_for_sample;
  made->description = description ? memcpy(made + 1, description, description_bytes) : NULL;
  const j3d_status status = make_plan(made, *options);
  if (status == J3D_OK)
    *plan = made;
  else
    j3d_operation_plan_destroy(made);
  return status;
}

j3d_status problem_of(const char *operation, Problem *problem, const char *format, ...) {
  char parameters[2 * LINE_BYTES];
  va_list values;
  va_start(values, format);
  vsnprintf(parameters, sizeof parameters, format, values);
  va_end(values);
  return problem_resolve(&(j3d_problem){operation, parameters, 0}, problem, &(int64_t){0});
}

j3d_status j3d_operation_plan_create(j3d_context *context, const j3d_operation_plan_desc *desc,
                                     j3d_operation_plan **plan) {
  j3d_operation_plan_desc known;
  Problem problem;
  TRY(READ_DESCRIPTION(j3d_operation_plan_desc, &known, desc, plan));
  TRY(problem_resolve(&(j3d_problem){known.operation, known.parameters, 0}, &problem, &(int64_t){0}));
  return plan_create(context, &problem, &PLAN_OPTIONS(known, sizes), NULL, plan);
}

void j3d_operation_plan_destroy(j3d_operation_plan *plan) {
  if (!plan)
    return;
  for (int i = 0; i < plan->selection.variant_count; i++)
    free(plan->variants[i].bound);
  selection_free(&plan->selection);
  j3d_operation_plan_destroy(plan->inner);
  free(plan);
}

j3d_status j3d_operation_plan_choice(const j3d_operation_plan *plan, int64_t size, j3d_choice *choice) {
  REQUIRE_POINTER(plan);
  return selection_describe(&plan->selection, size, choice);
}

j3d_status j3d_operation_plan_pick(const j3d_operation_plan *plan, int64_t size,
                                   const j3d_variant **variant) {
  REQUIRE_POINTER(plan);
  REQUIRE_POINTER(variant);
  REQUIRE(size >= 0, "the size is %" PRId64 ", but cannot be negative", size);
  *variant = &plan->variants[selection_pick(&plan->selection, size, false)];
  return J3D_OK;
}

j3d_status j3d_variant_constant(const j3d_variant *variant, const char *name, int64_t *value) {
  REQUIRE_POINTER(variant);
  REQUIRE_POINTER(name);
  REQUIRE_POINTER(value);
  const char *text = params_get(&variant->loaded->modules[0]->params, name);
  REQUIRE(text && parse_integer(text, value), "%s.cu declares no integer %s",
          variant->loaded->variant.request.name, name);
  return J3D_OK;
}

static const Kernel *find_kernel(const Module *module, const char *name) {
  for (int i = 0; i < MAX_KERNELS && module->kernels[i].function; i++)
    if (same(module->kernel_names[i], name))
      return &module->kernels[i];
  return NULL;
}

j3d_status j3d_variant_launch(const j3d_variant *variant, const j3d_launch *launch, j3d_stream stream) {
  enum { MAX_ARGS_BYTES = 4096 };
  j3d_launch known;
  REQUIRE_POINTER(variant);
  TRY(READ_SIZED(j3d_launch, &known, launch));
  REQUIRE(known.kernel && known.args, "the launch's `%s` is NULL", known.kernel ? "args" : "kernel");
  REQUIRE(known.blocks >= 0, "`blocks` is %" PRId64 ", but cannot be negative", known.blocks);
  REQUIRE(known.args_bytes >= 1 && known.args_bytes <= MAX_ARGS_BYTES,
          "`args_bytes` is %zu, but must be from 1 to %d", known.args_bytes, MAX_ARGS_BYTES);
  const Kernel *kernel = find_kernel(variant->loaded->modules[0], known.kernel);
  REQUIRE(kernel, "%s.cu has no kernel %s", variant->loaded->variant.request.name, known.kernel);
  TRACE("%s %s", variant->loaded->variant.request.name, known.kernel);
  const Launch queued = {
      .kernel = kernel, .blocks = known.blocks, .args = known.args, .args_bytes = known.args_bytes};
  return launch_with(variant->plan->context, &queued, stream);
}
