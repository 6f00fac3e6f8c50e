/* jit3d bench: the workloads and their names. Every one's output is checked against the reference. */
#include "cli/bench.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/verbs.h"

static const Data LIDAR = {"lidar125k.npy", "lidar125k", "sweep125k", 125000, {80, 1600, 1600}},
                  SCANNET = {"scannet33k.npy", "scannet33k", "sweep33k", 33000, {96, 192, 192}},
                  KITTI = {"kitti13k.npy", "kitti13k", "sweep13k", 13000, {41, 1600, 1408}},
                  UNIFORM = {"uniform50k.npy", "uniform50k", "sweep50k", 50000, {41, 1600, 1408}},
                  KITTI_CLOUD = {"kitti_000001.npy", "kitti", "1x120000", 120000, {0}};

#define CONV(what, source, type, width)                                                                      \
  { .measure = (what), .data = &(source), .dtype = (type), .channels = (width), .clouds = 1 }
#define STEP(copies)                                                                                         \
  { .measure = TRAINING_STEP, .data = &LIDAR, .dtype = J3D_F16, .channels = 64, .clouds = (copies) }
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
    {.measure = FORWARD, .data = &LIDAR, .dtype = J3D_F32, .tf32 = true, .channels = 64, .clouds = 1},
    CONV(FORWARD, LIDAR, J3D_F32, 64),
    CONV(FORWARD, SCANNET, J3D_F16, 64),
    CONV(FORWARD, SCANNET, J3D_F16, 256),
    CONV(FORWARD, KITTI, J3D_F16, 64),
    CONV(FORWARD, UNIFORM, J3D_F16, 256),
    CONV(FORWARD_AND_BACKWARD, LIDAR, J3D_F16, 32),
    CONV(FORWARD_AND_BACKWARD, LIDAR, J3D_F16, 64),
    CONV(FORWARD_AND_BACKWARD, LIDAR, J3D_F16, 128),
    CONV(FORWARD_AND_BACKWARD, LIDAR, J3D_F16, 256),
    CONV(MAP, LIDAR, J3D_F16, 64),
    CONV(STRIDED, LIDAR, J3D_F16, 64),
    CONV(BACKBONE, KITTI, J3D_F16, 0),
    CONV(BACKBONE, LIDAR, J3D_F16, 0),
    CONV(BACKBONE_WITHOUT_GRAPH, KITTI, J3D_F16, 0),
    CONV(BACKBONE_WITHOUT_GRAPH, LIDAR, J3D_F16, 0),
    STEP(1),
    STEP(2),
    STEP(5),
    STEP(10),
    FPS(NULL, 4, 1024, 256),
    FPS(NULL, 32, 1024, 512),
    FPS(NULL, 8, 16384, 4096),
    FPS(&KITTI_CLOUD, 1, 120000, 4096),
    FPS(&KITTI_CLOUD, 1, 120000, 16384),
    FPS(NULL, 1, 1000000, 16384),
};

static void name_workload(Bench *bench) {
  const Workload *work = bench->workload;
  char uniform[32];
  snprintf(uniform, sizeof uniform, "%dx%d", work->clouds, work->points);
  const bool shrunk = work->measure != SAMPLING && session_is_emulated(bench->session);
  const char *data = !work->data     ? uniform
                     : bench->folder ? work->data->name
                     : shrunk        ? "sweep1k"
                                     : work->data->generated_name;
  static const char *const ENDINGS[] = {[FIRST_CALL] = "first-call",
                                        [WARM_START] = "warm-start",
                                        [DISPATCH] = "dispatch",
                                        [FORWARD] = "fwd",
                                        [FORWARD_AND_BACKWARD] = "fwd+bwd",
                                        [MAP] = "map",
                                        [STRIDED] = "strided",
                                        [BACKBONE] = "backbone",
                                        [BACKBONE_WITHOUT_GRAPH] = "backbone-calls"};
  if (work->measure <= DISPATCH)
    snprintf(bench->name, sizeof bench->name, "engine/%s%s%s", bench->folder ? "" : data,
             bench->folder ? "" : "/", ENDINGS[work->measure]);
  else if (work->measure <= FORWARD_AND_BACKWARD)
    snprintf(bench->name, sizeof bench->name, "conv/%s/c%d/%s/%s", data, work->channels,
             work->tf32 ? "tf32" : j3d_dtype_name(work->dtype), ENDINGS[work->measure]);
  else if (work->measure == TRAINING_STEP)
    snprintf(bench->name, sizeof bench->name, "conv/%s/step/x%d", data, work->clouds);
  else if (work->measure != SAMPLING)
    snprintf(bench->name, sizeof bench->name, "conv/%s/%s", data, ENDINGS[work->measure]);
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

void bench_print(const Bench *bench, const Measurement *result) {
  json_open(NULL, '{');
  json_string("workload", bench->name);
  json_number("us", result->microseconds);
  json_bool("checked", true);
  if (result->choice.variant)
    json_string("variant", result->choice.variant);
  if (result->choice.origin)
    json_string("origin", result->choice.origin);
  if (result->outputs)
    json_integer("outputs", result->outputs);
  if (result->bytes)
    json_integer("bytes", result->bytes);
  session_describe(bench->session);
  json_close('}');
}

/* Once with the plan's own choice, or once for each --variant. */
static bool run_workload(Bench *bench, const Arguments *arguments) {
  const Measure measure = bench->workload->measure;
  const char *path;
  bool fine = find_data(bench, &path);
  if (measure == FIRST_CALL || measure == WARM_START)
    return fine && bench_start_up(bench, path);
  if (measure == BACKBONE || measure == BACKBONE_WITHOUT_GRAPH) {
    fine = fine && bench_backbone(bench, path);
    session_free_memory(bench->session);
    return fine;
  }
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
