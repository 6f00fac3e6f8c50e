/* A caller's j3d_problem, checked, with its search space. */
#pragma once

#include "autotune/space.h"
#include "ops/core/registry.h"

typedef struct {
  Problem problem;
  int64_t size;
  Space space;
} Subject;

/* Close `subject->space` whatever this returns. */
static inline j3d_status subject_open(const j3d_context *context, const j3d_problem *problem,
                                      Subject *subject) {
  *subject = (Subject){0};
  REQUIRE(context, "the context is NULL");
  TRY(problem_resolve(problem, &subject->problem, &subject->size));
  return space_open(&subject->space, &subject->problem);
}
