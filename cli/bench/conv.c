/* The benchmarks of convolution and of starting up. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "cli/bench/bench.h"
#include "cli/jobs/conv_job.h"
#include "cli/jobs/scan_sites.h"

static int64_t generated_sites(const Bench *bench) {
  enum { EMULATED_SITES = 1000 };
  return session_is_emulated(bench->session) ? EMULATED_SITES : bench->workload->data->size;
}

bool bench_start_up(Bench *bench, const char *path) {
  double times[START_UPS];
  for (int i = 0; i < START_UPS; i++) {
    StartUp *runs = &bench->start_ups[i];
    if (!bench->has_start_ups &&
        !start_up_measure(bench->session, path, 0, generated_sites(bench), J3D_TUNE_OFF, runs))
      return false;
    if (runs->warm.counts.compiled)
      return FAILED("the warm start compiled %" PRId64 " kernels", runs->warm.counts.compiled);
    times[i] = bench->workload->measure == FIRST_CALL ? runs->cold.wall_us : runs->warm.wall_us;
  }
  bench->has_start_ups = true;
  bench_print(bench, &(Measurement){.microseconds = median(times, START_UPS),
                                    .choice.variant = bench->start_ups[0].warm.message});
  return true;
}

bool bench_load_sites(const Bench *bench, const char *path, Sites *sites) {
  const Workload *work = bench->workload;
  Sites one = {0};
  bool fine = scan_sites(path, 0, generated_sites(bench), &one);
  for (int axis = 0; path && axis < one.dims; axis++)
    one.shape[axis] = (int32_t)max_i64(one.shape[axis], work->data->shape[axis]);
  fine = fine && (sites_repeat(&one, work->clouds, sites) || FAILED("out of memory"));
  free(one.coords);
  return fine;
}

static bool make_layer(const Bench *bench, const char *path, ConvCase *layer) {
  const Workload *work = bench->workload;
  *layer =
      work->measure == STRIDED
          ? (ConvCase){.kind = J3D_REGULAR, .kernel = {3, 3, 3}, .stride = {2, 2, 2}, .padding = {1, 1, 1}}
          : (ConvCase){.kernel = {3, 3, 3}};
  layer->dtype = work->dtype;
  layer->tf32 = work->tf32;
  layer->in_channels = layer->out_channels = work->channels;
  layer->groups = work->depthwise ? work->channels : 1;
  layer->backward = work->measure == FORWARD_AND_BACKWARD || work->measure == TRAINING_STEP;
  return bench_load_sites(bench, path, &layer->sites) &&
         (conv_case_randomise(layer, &(Random){2}) || FAILED("out of memory"));
}

static bool time_job(Session *session, Measure measure, ConvJob *job, double *microseconds) {
  enum { CALLS_WITHIN_THE_QUEUE = 50 };
  if (measure == DISPATCH)
    return bench_wall_time(session, (Work){conv_job_convolve, job, NULL}, MAX_ROUNDS, CALLS_WITHIN_THE_QUEUE,
                           false, microseconds);
  if (measure == FORWARD || measure == FORWARD_AND_BACKWARD)
    return session_time(session, conv_job_convolve, job, microseconds) &&
           ok(j3d_check(session->context, NULL));
  return bench_wall_time(session,
                         (Work){measure == MAP ? conv_job_build_map : conv_job_build_and_convolve, job, NULL},
                         MAX_ROUNDS, 1, true, microseconds);
}

bool bench_conv(const Bench *bench, const char *path) {
  Session *session = bench->session;
  ConvCase layer;
  ConvJob job = {0};
  Measurement result = {0};
  const bool fine = make_layer(bench, path, &layer) && conv_job_upload(&job, session, &layer) &&
                    conv_job_start(&job, session, bench->variant) && conv_job_check(&job, session) &&
                    time_job(session, bench->workload->measure, &job, &result.microseconds);
  if (fine) {
    result.choice = job.choice;
    result.outputs = conv_case_outputs(&layer)->count;
    result.bytes = (int64_t)(job.map_args.buffer_bytes + job.backward.workspace_bytes);
    bench_print(bench, &result);
  }
  conv_job_end(&job);
  conv_case_free(&layer);
  return fine;
}
