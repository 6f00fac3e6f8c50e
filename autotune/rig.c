#include "autotune/rig.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { BATCHES = 5, BATCH_US = 1000, MAX_RUNS_PER_BATCH = 50 };

j3d_status rig_open(Rig *rig, const Sampler *sampler, const Sample *wanted, size_t wanted_bytes) {
  j3d_context *context = wanted->context;
  rig->sampler = sampler;
  if (!(rig->sample = calloc(1, sampler->struct_bytes)))
    return OUT_OF_MEMORY();
  memcpy(rig->sample, wanted, wanted_bytes);
  TRY(context_open_aside(context, &rig->sample->aside));
  TRY(j3d_stream_create(context, &rig->sample->stream));
  TRY(j3d_event_create(context, &rig->start));
  TRY(j3d_event_create(context, &rig->end));
  rig->is_open = true;
  return sampler->open(rig->sample);
}

void rig_close(Rig *rig) {
  Sample *sample = rig->sample;
  if (!sample)
    return;
  if (rig->is_open)
    rig->sampler->close(sample);
  j3d_event_destroy(sample->context, rig->start);
  j3d_event_destroy(sample->context, rig->end);
  j3d_stream_destroy(sample->context, sample->stream);
  j3d_context_close(sample->aside);
  free(sample);
}

static j3d_status time_step(const Rig *rig, SampleStep *step, int runs, double *us) {
  Sample *sample = rig->sample;
  *us = 0;
  if (!step)
    return J3D_OK;
  TRY(j3d_event_record(sample->context, rig->start, sample->stream));
  for (int i = 0; i < runs; i++)
    TRY(step(sample));
  TRY(j3d_event_record(sample->context, rig->end, sample->stream));
  TRY(j3d_event_elapsed(sample->context, rig->start, rig->end, us));
  *us /= runs;
  return J3D_OK;
}

static j3d_status run_once(const Rig *rig, j3d_timing *timing) {
  TRY(time_step(rig, rig->sampler->prepare, 1, &timing->prepare_us));
  return time_step(rig, rig->sampler->run, 1, &timing->run_us);
}

static j3d_status run_from_graph(const Rig *rig) {
  Sample *sample = rig->sample;
  j3d_graph graph = NULL;
  TRY(j3d_capture_begin(sample->context, sample->stream));
  j3d_status status = rig->sampler->prepare ? rig->sampler->prepare(sample) : J3D_OK;
  if (status == J3D_OK)
    status = rig->sampler->run(sample);
  const j3d_status ended = j3d_capture_end(sample->context, sample->stream, &graph);
  if (status == J3D_OK)
    status = ended == J3D_OK ? j3d_graph_launch(sample->context, graph, sample->stream) : ended;
  if (status == J3D_OK)
    status = j3d_stream_wait(sample->context, sample->stream);
  j3d_graph_destroy(sample->context, graph);
  return status;
}

j3d_status rig_check(Rig *rig, const char *variant, j3d_timing *rough) {
  Sample *sample = rig->sample;
  TRY(rig->sampler->reset(sample, variant));
  TRY(rig->runs_in_graph ? run_from_graph(rig) : run_once(rig, rough));
  TRY(j3d_check(sample->aside, sample->stream));
  return rig->sampler->check(sample);
}

j3d_status rig_time(Rig *rig, j3d_timing *timing) {
  if (rig->sample->context->backend->is_emulation)
    return J3D_OK; /* more runs would only take longer to say as little */
  double times[BATCHES];
  const int runs = (int)fmax(1, fmin(BATCH_US / timing->run_us, MAX_RUNS_PER_BATCH));
  TRY(time_step(rig, rig->sampler->prepare, 1, &timing->prepare_us));
  for (int i = 0; i < BATCHES; i++)
    TRY(time_step(rig, rig->sampler->run, runs, &times[i]));
  timing->run_us = median(times, BATCHES);
  return j3d_check(rig->sample->aside, rig->sample->stream);
}
