/* The benchmarks of segments, which are the pillars of a scan. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "cli/bench/bench.h"
#include "cli/jobs/scan_sites.h"
#include "reference/segments.h"
#include "reference/values.h"

enum { EMULATED_POINTS = 1000, CHANNELS = 64, MOST_TENSORS = 16 };

typedef struct {
  j3d_segment_map_call map;
  j3d_segment_reduce_call forward;
  j3d_segment_reduce_backward_call backward;
} Calls;

typedef struct {
  const Bench *bench;
  Calls device, host; /* the same calls, for the kernels and for the reference */
  j3d_operation_plan *map_plan, *reduce_plan;
  void *host_memory[MOST_TENSORS];
  int tensor_count;
  int64_t points, pillars;
  bool is_mean;
} Job;

/* A tensor of the calls, on both sides. */
typedef struct {
  const char *name;
  j3d_tensor *device, *host;
} Pair;

#define PAIR(job, member) ((Pair){#member, &(job)->device.member, &(job)->host.member})

static bool allocate(Job *job, Pair pair, j3d_dtype dtype, int64_t rows, int64_t cols) {
  if (!session_tensor(job->bench->session, NULL, dtype, rows, cols, pair.device))
    return false;
  *pair.host = *pair.device;
  pair.host->data = job->host_memory[job->tensor_count++] = calloc(rows * cols + 1, j3d_dtype_bytes(dtype));
  return pair.host->data || FAILED("out of memory");
}

static bool upload(const Job *job, Pair pair) {
  const size_t bytes = pair.host->rows * pair.host->cols * j3d_dtype_bytes(pair.host->dtype);
  return ok(j3d_upload(job->bench->session->context, pair.device->data, pair.host->data, bytes, NULL));
}

static bool randomise(Job *job, Pair pair, int64_t rows, uint64_t seed) {
  if (!allocate(job, pair, J3D_F32, rows, CHANNELS))
    return false;
  values_fill(&(Random){seed << 32}, J3D_F32, pair.host->data, rows * CHANNELS, 1);
  return upload(job, pair);
}

/* Values are at most 1, so a mean is off by a few roundings of that. Everything else is exact. */
static bool agrees(const Job *job, Pair pair, int64_t rows) {
  const double tolerance = job->is_mean ? 1e-6 : 0;
  const j3d_tensor *expected = pair.host;
  void *actual;
  bool fine = session_fetch(job->bench->session, pair.device, &actual);
  for (int64_t i = 0; fine && i < rows * expected->cols; i++)
    fine = fabs(value_load(expected->dtype, actual, i) - value_load(expected->dtype, expected->data, i)) <=
               tolerance ||
           FAILED("%s differs from the reference in row %" PRId64, pair.name, i / expected->cols);
  free(actual);
  return fine;
}

static bool give_workspace(const Job *job, const j3d_operation_plan *plan, j3d_call *call) {
  return ok(j3d_op_measure(plan, call)) &&
         session_allocate(job->bench->session, call->workspace.bytes, &call->workspace.data);
}

static bool plan(const Job *job, const char *operation, const char *parameters, const char *variant,
                 j3d_operation_plan **made) {
  const j3d_operation_plan_desc desc = {.size = sizeof desc,
                                        .operation = operation,
                                        .parameters = parameters,
                                        .sizes = {job->points, job->points, job->points},
                                        .variant = variant};
  return ok(j3d_operation_plan_create(job->bench->session->context, &desc, made));
}

/* ---- The map ---- */

/* Pillars are 0.2 m wide, and numbered row by row in a grid of 1024 x 1024 around the sensor. */
static bool read_keys(Job *job, const char *path) {
  Array scan;
  bool fine = array_read_npy(path, &scan) &&
              ((scan.rank == 2 && scan.shape[1] == 3) || FAILED("%s is not [points, 3]", path)) &&
              allocate(job, PAIR(job, map.keys), J3D_I64, scan.shape[0], 1);
  for (int64_t i = 0; fine && i < scan.shape[0]; i++) {
    const double x = floor(5 * array_at(&scan, 3 * i)), y = floor(5 * array_at(&scan, 3 * i + 1));
    fine = (fabs(x) < INT32_MAX && fabs(y) < INT32_MAX) || FAILED("point %" PRId64 " is too far away", i);
    element_store(&job->host.map.keys, i, 0, fine ? (y + 512) * 1024 + x + 512 : 0);
  }
  free(scan.data);
  return fine;
}

static int64_t generated_points(const Bench *bench) {
  return session_is_emulated(bench->session) ? EMULATED_POINTS : bench->workload->data->size;
}

/* The sites of a generated sweep are 0.1 m wide. */
static bool generate_keys(Job *job) {
  Sites sweep = {0};
  const bool fine = scan_sites(NULL, 0, generated_points(job->bench), &sweep) &&
                    allocate(job, PAIR(job, map.keys), J3D_I64, sweep.count, 1);
  for (int64_t i = 0; fine && i < sweep.count; i++) {
    const int32_t *site = site_at(&sweep, i), key = site[2] / 2 * 1024 + site[3] / 2;
    element_store(&job->host.map.keys, i, 0, key);
  }
  free(sweep.coords);
  return fine;
}

static j3d_status run_map(void *state) {
  const Job *job = state;
  return j3d_op_run(job->map_plan, &job->device.map.head, NULL);
}

static bool check_map(Job *job) {
  const int64_t points = job->points = job->host.map.keys.rows;
  if (!(upload(job, PAIR(job, map.keys)) && allocate(job, PAIR(job, map.index), J3D_I64, points, 1) &&
        allocate(job, PAIR(job, map.order), J3D_I64, points, 1) &&
        allocate(job, PAIR(job, map.offsets), J3D_I64, points + 1, 1) &&
        allocate(job, PAIR(job, map.distinct), J3D_I64, points, 1) &&
        allocate(job, PAIR(job, map.counts), J3D_I64, points, 1) &&
        allocate(job, PAIR(job, map.count), J3D_I32, 1, 1) &&
        plan(job, "segment_map", "", NULL, &job->map_plan) &&
        give_workspace(job, job->map_plan, &job->device.map.head) && ok(run_map(job)) &&
        (segments_map(&job->host.map) || FAILED("out of memory"))))
    return false;
  job->pillars = (int64_t)element_load(&job->host.map.count, 0, 0);
  return agrees(job, PAIR(job, map.count), 1) && agrees(job, PAIR(job, map.index), points) &&
         agrees(job, PAIR(job, map.order), points) && agrees(job, PAIR(job, map.offsets), points + 1) &&
         agrees(job, PAIR(job, map.distinct), job->pillars) &&
         agrees(job, PAIR(job, map.counts), job->pillars);
}

/* ---- The reductions ---- */

static void share_map(Calls *calls, int64_t pillars) {
  calls->map.offsets.rows = pillars + 1;
  calls->backward.offsets = calls->forward.offsets = calls->map.offsets;
  calls->backward.order = calls->forward.order = calls->map.order;
  calls->backward.index = calls->map.index;
  calls->backward.rows = calls->map.index.rows;
  calls->backward.winners = calls->forward.winners;
}

static j3d_status run_reduction(void *state) {
  const Job *job = state;
  const j3d_status status = j3d_op_run(job->reduce_plan, &job->device.forward.head, NULL);
  return status == J3D_OK && job->bench->workload->segments.backward
             ? j3d_op_run(job->reduce_plan, &job->device.backward.head, NULL)
             : status;
}

static bool check_reduction(Job *job) {
  const SegmentWork *work = &job->bench->workload->segments;
  job->is_mean = strcmp(work->reduce, "mean") == 0;
  const int reduce = job->is_mean ? J3D_SEGMENT_REDUCE_REDUCE_MEAN : J3D_SEGMENT_REDUCE_REDUCE_MAX;
  if (!(randomise(job, PAIR(job, forward.features), job->points, 5) &&
        randomise(job, PAIR(job, backward.grad_reduced), job->pillars, 6) &&
        allocate(job, PAIR(job, forward.reduced), J3D_F32, job->pillars, CHANNELS) &&
        allocate(job, PAIR(job, backward.grad_features), J3D_F32, job->points, CHANNELS) &&
        (job->is_mean || allocate(job, PAIR(job, forward.winners), J3D_I32, job->pillars, CHANNELS))))
    return false;
  share_map(&job->device, job->pillars);
  share_map(&job->host, job->pillars);
  segments_reduce(reduce, &job->host.forward);
  segments_reduce_backward(reduce, &job->host.backward);
  return plan(job, "segment_reduce", job->is_mean ? "reduce=mean" : "reduce=max", job->bench->variant,
              &job->reduce_plan) &&
         give_workspace(job, job->reduce_plan, &job->device.forward.head) &&
         give_workspace(job, job->reduce_plan, &job->device.backward.head) && ok(run_reduction(job)) &&
         agrees(job, PAIR(job, forward.reduced), job->pillars) &&
         (!work->backward || agrees(job, PAIR(job, backward.grad_features), job->points));
}

/* ---- The workloads ---- */

void bench_segments_name(const Bench *bench, char *name, size_t capacity) {
  const SegmentWork *work = &bench->workload->segments;
  char data[32] = "scan";
  if (!bench->folder)
    snprintf(data, sizeof data, "sweep%" PRId64 "k", generated_points(bench) / 1000);
  if (work->reduce)
    snprintf(name, capacity, "points/segment/%s/%s/%s", data, work->reduce,
             work->backward ? "fwd+bwd" : "fwd");
  else
    snprintf(name, capacity, "points/segment/%s/map", data);
}

bool bench_segments(const Bench *bench, const char *path) {
  const Calls calls = {J3D_SEGMENT_MAP_CALL_INIT, J3D_SEGMENT_REDUCE_CALL_INIT,
                       J3D_SEGMENT_REDUCE_BACKWARD_CALL_INIT};
  const bool reduces = bench->workload->segments.reduce;
  Job job = {.bench = bench, .device = calls, .host = calls};
  Measurement result = {0};
  const bool fine =
      (path ? read_keys(&job, path) : generate_keys(&job)) && check_map(&job) &&
      (!reduces || (check_reduction(&job) &&
                    ok(j3d_operation_plan_choice(job.reduce_plan, job.points, &result.choice)))) &&
      session_time(bench->session, reduces ? run_reduction : run_map, &job, &result.microseconds);
  result.outputs = job.pillars;
  result.bytes = (int64_t)(reduces ? job.device.forward.head : job.device.map.head).workspace.bytes;
  if (fine)
    bench_print(bench, &result);
  j3d_operation_plan_destroy(job.reduce_plan);
  j3d_operation_plan_destroy(job.map_plan);
  while (job.tensor_count)
    free(job.host_memory[--job.tensor_count]);
  return fine;
}
