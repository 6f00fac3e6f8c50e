/* An application's operation as the tuner sees it: each step is a callback. */
#include "ops/own/own.h"

typedef struct {
  Sample base;
  j3d_sample shown;
  const char *fields[MAX_FIELDS + 1];
} OwnSample;

static const j3d_operation_desc *callbacks_of(const Sample *sample) {
  return &((const OwnOperation *)sample->operation)->desc;
}

/* A callback has a message only if it passes on the failure of one of our calls. */
static j3d_status explain(j3d_status status, const Sample *sample, const char *callback) {
  if (status == J3D_OK)
    return J3D_OK;
  const char *cause = j3d_last_error();
  return FAIL(status, "%s's `%s` failed%s%s", sample->operation->name, callback, *cause ? ": " : "", cause);
}

#define CALL_BACK(sample, callback, ...)                                                                     \
  (set_message("%s", ""), explain(callbacks_of(sample)->callback(__VA_ARGS__), sample, #callback))

/* Only the application knows, so it is left to decline in `open_sample`. */
static size_t sample_device_bytes(const Params *problem, int64_t size) {
  (void)problem, (void)size;
  return 0;
}

static j3d_status open_sample(Sample *base, const Params *problem, int64_t size) {
  OwnSample *sample = (OwnSample *)base;
  for (int i = 0; i < problem->count; i++)
    sample->fields[i] = problem->items[i].value;
  sample->shown = (j3d_sample){.size = sizeof(j3d_sample),
                               .context = base->context,
                               .stream = base->stream,
                               .fields = sample->fields,
                               .problem_size = size,
                               .user = callbacks_of(base)->user};
  TRY(CALL_BACK(base, open_sample, &sample->shown));
  base->output = sample->shown.output;
  base->output_bytes = sample->shown.output_bytes;
  REQUIRE(base->output && base->output_bytes, "%s's `open_sample` must set `output` and `output_bytes`",
          base->operation->name);
  return J3D_OK;
}

static void close_sample(Sample *base) {
  OwnSample *sample = (OwnSample *)base;
  if (sample->shown.context)
    callbacks_of(base)->close_sample(&sample->shown);
}

static j3d_status run(Sample *base, const LoadedVariant *loaded) {
  const j3d_variant variant = {base->context, loaded};
  return CALL_BACK(base, run, &((OwnSample *)base)->shown, &variant);
}

static j3d_status check(const Sample *base, const void *output) {
  return CALL_BACK(base, check, &((const OwnSample *)base)->shown, output);
}

static j3d_status compare(const Sample *base, const void *expected, const void *output) {
  (void)expected;
  return check(base, output);
}

void own_connect_callbacks(Operation *operation) {
  operation->sample_struct_bytes = sizeof(OwnSample);
  operation->sample_device_bytes = sample_device_bytes;
  operation->open_sample = open_sample;
  operation->close_sample = close_sample;
  operation->run = run;
  operation->check_against_reference = check;
  operation->compare = compare;
}
