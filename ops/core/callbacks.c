/* An application's operation that declares no operators, as the tuner sees it: each step is a callback. */
#include <stdlib.h>

#include "ops/core/plan.h"
#include "ops/core/registry.h"

typedef struct {
  Sample base;
  j3d_sample shown;
  const char *fields[MAX_FIELDS + 1];
  j3d_operation_plan *plan;
  void *output; /* on the host */
} CallbackSample;

static const j3d_operation_desc *callbacks_of(const Sample *sample) {
  return registered_description(sample->problem->operation);
}

/* A callback has a message only if it passes on the failure of one of our calls. */
static j3d_status explain(j3d_status status, const Sample *sample, const char *callback) {
  if (status == J3D_OK)
    return J3D_OK;
  const char *cause = j3d_last_error();
  return FAIL(status, "%s's `%s` failed%s%s", sample->problem->operation->name, callback, *cause ? ": " : "",
              cause);
}

#define CALL_BACK(sample, callback, ...)                                                                     \
  (clear_message(), explain(callbacks_of(sample)->callback(__VA_ARGS__), sample, #callback))

static j3d_status open_sample(Sample *base) {
  CallbackSample *sample = (CallbackSample *)base;
  const Params *problem = &base->problem->params;
  for (int i = 0; i < problem->count; i++)
    sample->fields[i] = problem->items[i].value;
  sample->shown = (j3d_sample){.size = sizeof(j3d_sample),
                               .context = base->context,
                               .stream = base->stream,
                               .fields = sample->fields,
                               .problem_size = base->size,
                               .user = callbacks_of(base)->user};
  TRY(CALL_BACK(base, open_sample, &sample->shown));
  REQUIRE(sample->shown.output && sample->shown.output_bytes,
          "%s's `open_sample` must set `output` and `output_bytes`", base->problem->operation->name);
  sample->output = malloc(sample->shown.output_bytes);
  return sample->output ? J3D_OK : OUT_OF_MEMORY();
}

static void close_sample(Sample *base) {
  CallbackSample *sample = (CallbackSample *)base;
  callbacks_of(base)->close_sample(&sample->shown);
  j3d_operation_plan_destroy(sample->plan);
  free(sample->output);
}

static j3d_status reset(Sample *base, const char *variant) {
  CallbackSample *sample = (CallbackSample *)base;
  j3d_operation_plan_destroy(sample->plan);
  TRY(plan_create(base->context, base->problem, &(PlanOptions){.pinned = variant, .is_for_sample = true},
                  NULL, &sample->plan));
  return j3d_fill(base->context, sample->shown.output, POISON, sample->shown.output_bytes, base->stream);
}

static j3d_status run(Sample *base) {
  const CallbackSample *sample = (CallbackSample *)base;
  return CALL_BACK(base, run, &sample->shown, sample->plan->variants);
}

static j3d_status check(Sample *base) {
  const CallbackSample *sample = (CallbackSample *)base;
  TRY(j3d_download(base->context, sample->output, sample->shown.output, sample->shown.output_bytes,
                   base->stream));
  return CALL_BACK(base, check, &sample->shown, sample->output);
}

const Sampler CALLBACK_SAMPLER = {sizeof(CallbackSample), open_sample, close_sample, reset, NULL, run, check};
