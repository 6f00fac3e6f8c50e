#include "tests/conformance/trials.h"

#include "autotune/rig.h"
#include "ops/core/registry.h"

typedef struct {
  void (*body)(Trial *trial, const char *name);
} Visit;

static j3d_status open_and_visit(void *user, const j3d_case *each) {
  Problem problem;
  Rig rig = {0};
  TrialOptions wanted = {{.problem = &problem, .context = context}, each->set, each->name, false};
  OK(problem_resolve(&each->problem, &problem, &wanted.sample.size));
  OK(rig_open(&rig, &TRIAL_SAMPLER, &wanted.sample, sizeof wanted));
  OK(TRIAL_SAMPLER.reset(rig.sample, NULL));
  OK(TRIAL_SAMPLER.prepare(rig.sample));
  OK(TRIAL_SAMPLER.run(rig.sample));
  OK(j3d_check(rig.sample->aside, rig.sample->stream));
  ((const Visit *)user)->body((Trial *)rig.sample, text_of("%s/%s", each->problem.operation, each->name));
  rig_close(&rig);
  return J3D_OK;
}

void for_each_trial(void (*body)(Trial *trial, const char *name)) {
  OK(jit3d_plugin());
  OK(j3d_cases("test", open_and_visit, &(Visit){body}));
}
