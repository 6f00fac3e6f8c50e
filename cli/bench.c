/* jit3d bench: every workload's output is checked against the reference, and then it is timed.
 * docs/performance.md says what each measures. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "cli/conv_job.h"
#include "cli/fps_job.h"
#include "cli/start_up.h"
#include "cli/verbs.h"
#include "reference/fps.h"

enum { EMULATED_SITES = 1000, MAX_EMULATED_FPS_WORK = 1 << 21, MAX_CHECKED_FPS_WORK = 1 << 29 };

typedef enum { FIRST_CALL, WARM_START, DISPATCH, FORWARD, MAP, SAMPLING } Measure;

typedef struct {
  const char *file, *name, *generated_name; /* without a file it is always generated */
  int64_t size;
} Data;

static const Data LIDAR = {"lidar125k.npy", "lidar125k", "sweep125k", 125000},
                  SCANNET = {"scannet33k.npy", "scannet33k", "sweep33k", 33000},
                  KITTI = {"kitti13k.npy", "kitti13k", "sweep13k", 13000},
                  UNIFORM = {"uniform50k.npy", "uniform50k", "sweep50k", 50000},
                  KITTI_CLOUD = {"kitti_000001.npy", "kitti", "1x120000", 120000};

typedef struct {
  const Data *data;
  Measure measure;
  j3d_dtype dtype;
  int channels, clouds, points, samples;
} Workload;

#define CONV(what, source, type, width)                                                                      \
  { .measure = (what), .data = &(source), .dtype = (type), .channels = (width) }
#define FPS(source, b, n, m)                                                                                 \
  { .measure = SAMPLING, .data = (source), .clouds = (b), .points = (n), .samples = (m) }

static const Workload WORKLOADS[] = {
    CONV(FIRST_CALL, LIDAR, J3D_F16, 64),
    CONV(WARM_START, LIDAR, J3D_F16, 64),
    CONV(DISPATCH, LIDAR, J3D_F16, 64),
    CONV(FORWARD, LIDAR, J3D_F16, 32),
    CONV(FORWARD, LIDAR, J3D_F16, 64),
    CONV(FORWARD, LIDAR, J3D_F16, 128),
    CONV(FORWARD, LIDAR, J3D_F16, 256),
    CONV(FORWARD, LIDAR, J3D_F32, 64),
    CONV(FORWARD, SCANNET, J3D_F16, 64),
    CONV(FORWARD, SCANNET, J3D_F16, 256),
    CONV(FORWARD, KITTI, J3D_F16, 64),
    CONV(FORWARD, UNIFORM, J3D_F16, 256),
    CONV(MAP, LIDAR, J3D_F16, 64),
    FPS(NULL, 4, 1024, 256),
    FPS(NULL, 32, 1024, 512),
    FPS(NULL, 8, 16384, 4096),
    FPS(&KITTI_CLOUD, 1, 120000, 4096),
    FPS(&KITTI_CLOUD, 1, 120000, 16384),
    FPS(NULL, 1, 1000000, 16384),
};

enum { START_UPS = 3 };

typedef struct {
  Session *session;
  const char *folder, *variant;
  const Workload *workload;
  char name[128], path[PATH_MAX];
  StartUp start_ups[START_UPS]; /* two workloads share these */
  bool has_start_ups;
} Bench;

static void name_workload(Bench *bench) {
  const Workload *work = bench->workload;
  char uniform[32];
  snprintf(uniform, sizeof uniform, "%dx%d", work->clouds, work->points);
  const bool shrunk = work->measure != SAMPLING && session_is_emulated(bench->session);
  const char *data = !work->data     ? uniform
                     : bench->folder ? work->data->name
                     : shrunk        ? "sweep1k"
                                     : work->data->generated_name;
  static const char *const ENGINE[] = {
      [FIRST_CALL] = "first-call", [WARM_START] = "warm-start", [DISPATCH] = "dispatch"};
  if (work->measure <= DISPATCH)
    snprintf(bench->name, sizeof bench->name, "engine/%s%s%s", bench->folder ? "" : data,
             bench->folder ? "" : "/", ENGINE[work->measure]);
  else if (work->measure == FORWARD)
    snprintf(bench->name, sizeof bench->name, "conv/%s/c%d/%s/fwd", data, work->channels,
             j3d_dtype_name(work->dtype));
  else if (work->measure == MAP)
    snprintf(bench->name, sizeof bench->name, "conv/%s/map", data);
  else
    snprintf(bench->name, sizeof bench->name, "fps/%s/m%d", data, work->samples);
}

/* Sets `path` to NULL where the data is generated. */
static bool find_data(Bench *bench, const char **path) {
  static const char *const SUBFOLDERS[] = {"", "spconv/data/", "bev-fps/data/"};
  const Data *data = bench->workload->data;
  *path = bench->folder && data ? bench->path : NULL;
  for (int i = 0; *path && i < COUNT_OF(SUBFOLDERS); i++) {
    snprintf(bench->path, sizeof bench->path, "%s/%s%s", bench->folder, SUBFOLDERS[i], data->file);
    if (access(bench->path, F_OK) == 0)
      return true;
  }
  return !*path || FAILED("there is no %s in %s", data->file, bench->folder);
}

static int64_t generated_sites(const Bench *bench) {
  return session_is_emulated(bench->session) ? EMULATED_SITES : bench->workload->data->size;
}

static void print_result(const Bench *bench, double microseconds, const char *variant, const char *origin) {
  json_open(NULL, '{');
  json_string("workload", bench->name);
  json_number("us", microseconds);
  json_bool("checked", true);
  json_string("variant", variant);
  if (origin)
    json_string("origin", origin);
  session_describe(bench->session);
  json_close('}');
}

static bool bench_start_up(Bench *bench, const char *path) {
  double times[START_UPS];
  for (int i = 0; i < START_UPS; i++) {
    StartUp *runs = &bench->start_ups[i];
    if (!bench->has_start_ups &&
        !start_up_measure(bench->session, path, generated_sites(bench), J3D_TUNE_OFF, runs))
      return false;
    if (runs->warm.counts.compiled)
      return FAILED("the warm start compiled %" PRId64 " kernels", runs->warm.counts.compiled);
    times[i] = bench->workload->measure == FIRST_CALL ? runs->cold.wall_us : runs->warm.wall_us;
  }
  bench->has_start_ups = true;
  print_result(bench, median(times, START_UPS), bench->start_ups[0].warm.message, NULL);
  return true;
}

/* The median wall time of one call, over rounds of `calls`. The device is idle at the start of each. */
static bool time_on_host(Session *session, j3d_status (*call)(void *), ConvJob *job, int calls,
                         bool until_done, double *microseconds) {
  enum { ROUNDS = 51 };
  const int rounds = session_is_emulated(session) ? 1 : ROUNDS;
  double times[ROUNDS];
  for (int round = 0; round < rounds; round++) {
    bool fine = ok(j3d_stream_wait(session->context, NULL));
    const double start = now_us();
    for (int i = 0; fine && i < calls; i++)
      fine = ok(call(job));
    if (!fine || (until_done && !ok(j3d_stream_wait(session->context, NULL))))
      return false;
    times[round] = (now_us() - start) / calls;
  }
  *microseconds = median(times, rounds);
  return true;
}

static bool bench_conv(Bench *bench, const char *path) {
  enum { CALLS_WITHIN_THE_QUEUE = 50 };
  Session *session = bench->session;
  const Workload *work = bench->workload;
  ConvCase layer;
  ConvJob job = {0};
  double microseconds;
  const bool fine =
      conv_case_for_timing(path, generated_sites(bench), work->dtype, work->channels, &layer) &&
      conv_job_upload(&job, session, &layer) && conv_job_start(&job, session, bench->variant) &&
      conv_job_check(&job, session, &(ConvVerdict){0}) &&
      (work->measure == FORWARD ? session_time(session, conv_job_convolve, &job, &microseconds)
       : work->measure == MAP
           ? time_on_host(session, conv_job_build_map, &job, 1, true, &microseconds)
           : time_on_host(session, conv_job_convolve, &job, CALLS_WITHIN_THE_QUEUE, false, &microseconds)) &&
      ok(j3d_check(session->context, NULL));
  if (fine)
    print_result(bench, microseconds, job.choice.variant, job.choice.origin);
  conv_job_end(&job);
  conv_case_free(&layer);
  return fine;
}

static bool load_cloud(const Workload *work, const char *path, FpsJob *job) {
  *job = (FpsJob){.clouds = work->clouds, .points = work->points, .samples = work->samples, .columns = 3};
  if (!path)
    return (job->values = cloud_uniform(1, job->clouds * job->points)) || FAILED("out of memory");
  Array cloud;
  const bool fine = array_read_npy(path, &cloud) &&
                    ((cloud.rank == 2 && cloud.shape[1] == 3) || FAILED("%s is not [points, 3]", path)) &&
                    array_convert(&cloud, J3D_F32, (void **)&job->values);
  job->points = cloud.shape[0];
  free(cloud.data);
  return fine;
}

/* A shorter run is a prefix of a longer one, so the slow reference checks the start of a large job. */
static bool check_samples(const FpsJob *job) {
  const int64_t checked = min_i64(job->samples, MAX_CHECKED_FPS_WORK / (job->clouds * job->points));
  int32_t *expected = calloc(checked + 1, sizeof *expected);
  bool fine = expected || FAILED("out of memory");
  for (int64_t cloud = 0; fine && cloud < job->clouds; cloud++)
    fine = (fps_reference(job->values + cloud * job->points * 3, job->points, 3, checked, expected) ||
            FAILED("out of memory")) &&
           (memcmp(expected, job->indices + cloud * job->samples, checked * sizeof *expected) == 0 ||
            FAILED("%s differs from the reference on cloud %" PRId64, job->choice.variant, cloud));
  free(expected);
  return fine;
}

static bool bench_fps(Bench *bench, const char *path) {
  const Workload *work = bench->workload;
  if (session_is_emulated(bench->session) &&
      (int64_t)work->clouds * work->points * work->samples > MAX_EMULATED_FPS_WORK) {
    note("%s is too large to emulate", bench->name);
    return true;
  }
  FpsJob job;
  double microseconds;
  const bool fine = load_cloud(work, path, &job) && fps_job_run(&job, bench->session, bench->variant) &&
                    check_samples(&job) && session_time(bench->session, fps_job_sample, &job, &microseconds);
  if (fine)
    print_result(bench, microseconds, job.choice.variant, job.choice.origin);
  fps_job_free(&job);
  return fine;
}

/* Once with the plan's own choice, or once for each --variant. */
static bool run_workload(Bench *bench, const Arguments *arguments) {
  const Measure measure = bench->workload->measure;
  const char *path;
  bool fine = find_data(bench, &path);
  if (measure == FIRST_CALL || measure == WARM_START)
    return fine && bench_start_up(bench, path);
  for (int i = 0; fine && ((bench->variant = option_at(arguments, "--variant", i)) || i == 0); i++) {
    fine = measure == SAMPLING ? bench_fps(bench, path) : bench_conv(bench, path);
    session_free_memory(bench->session);
  }
  return fine;
}

bool verb_bench(Session *session, const Arguments *arguments) {
  char pattern[256], names[COUNT_OF(WORKLOADS)][128];
  snprintf(pattern, sizeof pattern, "*%s*", arguments->count ? arguments->positional[0] : "");
  Bench bench = {.session = session, .folder = option(arguments, "--data")};
  int matched = 0;
  for (int i = 0; i < COUNT_OF(WORKLOADS); i++) {
    bench.workload = &WORKLOADS[i];
    name_workload(&bench);
    bool wanted = fnmatch(pattern, bench.name, 0) == 0;
    for (int earlier = 0; earlier < matched; earlier++) /* emulation shrinks several to one */
      wanted &= strcmp(names[earlier], bench.name) != 0;
    if (!wanted)
      continue;
    memcpy(names[matched++], bench.name, sizeof bench.name);
    show_progress(bench.name, i, COUNT_OF(WORKLOADS));
    if (!run_workload(&bench, arguments))
      return FAILED("%s: %s", bench.name, failure_message());
  }
  return matched || MISUSED("no workload matches '%s'", pattern);
}
