#include "ops/registry.h"

#include <inttypes.h>

#include "base/spelling.h"
#include "ops/bev/bev.h"
#include "ops/fps/fps.h"
#include "ops/sparse/plan.h"
#include "ops/spconv/gradient.h"
#include "ops/spconv/pool.h"
#include "ops/splat/splat.h"
#include "ops/voxelize/voxelize.h"

static const Operation *const OPERATIONS[] = {&MAP,        &CONVOLUTION, &CONVOLUTION_BACKWARD,
                                              &POOL,       &GLOBAL_POOL, &DENSE_CONVERSION,
                                              &SPARSE_ADD, &VOXELIZE,    &BEV,
                                              &BEV_FUSED,  &FPS,         &SPLAT};

static const Operation *_Atomic last_registered;

void operation_add(Operation *operation) {
  operation->registered_before = last_registered;
  last_registered = operation;
}

/* The built-in operations in order, and then the application's, from the newest. Start with NULL and 0. */
static const Operation *next_operation(const Operation *previous, int index) {
  return index < COUNT_OF(OPERATIONS)    ? OPERATIONS[index]
         : index == COUNT_OF(OPERATIONS) ? last_registered
                                         : previous->registered_before;
}

j3d_status operation_find(const char *name, const Operation **operation) {
  const Operation *each = NULL;
  for (int i = 0; (each = next_operation(each, i)); i++)
    if (same(each->name, name)) {
      *operation = each;
      return J3D_OK;
    }
  Text known = {0};
  for (int i = 0; (each = next_operation(each, i)); i++)
    text_printf(&known, " %s", each->name);
  set_message("unknown operation '%s'; the known ones are%s", name, text_string(&known));
  suggest_nearest(name, text_string(&known));
  text_free(&known);
  return J3D_ERROR_ARGUMENT;
}

j3d_status problem_resolve(const j3d_problem *given, Problem *problem, int64_t *size) {
  REQUIRE(given && given->operation, "the problem or its operation is NULL");
  const Operation *operation;
  Params params = {0};
  TRY(operation_find(given->operation, &operation));
  TRY(params_add(&params, "%s", given->parameters ? given->parameters : ""));
  REQUIRE(given->size >= 0 && given->size <= operation->largest_size,
          "the size is %" PRId64 ", but %s takes up to %" PRId64, given->size, operation->name,
          operation->largest_size);
  *size = given->size ? given->size : operation->typical_size;
  return problem_make(operation, &params, problem);
}
