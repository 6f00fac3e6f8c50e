/* jit3d bench: the workloads and their names. Every one's output is checked against the reference. */
#include "cli/bench/bench.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "cli/pattern.h"
#include "cli/verbs.h"

static const Data LIDAR = {"lidar125k.npy", "lidar125k", "sweep125k", 125000, {80, 1600, 1600}},
                  SCANNET = {"scannet33k.npy", "scannet33k", "sweep33k", 33000, {96, 192, 192}},
                  KITTI = {"kitti13k.npy", "kitti13k", "sweep13k", 13000, {41, 1600, 1408}},
                  UNIFORM = {"uniform50k.npy", "uniform50k", "sweep50k", 50000, {41, 1600, 1408}},
                  KITTI_CLOUD = {"kitti_000001.npy", "kitti", "1x120000", 120000, {0}},
                  ROOM = {"scannet_scene0000_00.bin", "room", "1x40000", 40000, {0}},
                  BUNNY = {"bunny.npy", "bunny", "1x36000", 36000, {0}},
                  SYNTH = {NULL, "synth", "synth", 6000000, {0}},
                  FUSION = {"nuscenes_calib.json", "fusion", "rig2m", 1993728, {0}},
                  DET = {"nuscenes_calib.json", "det", "rig250k", 249216, {0}},
                  CROWD = {NULL, "one-cell", "one-cell", 1993728, {0}},
                  PLAYBOT = {"playbot_250k.spz", "playbot", "objects", 250000, {0}};

#define CONV(what, source, type, width)                                                                      \
  { .measure = (what), .data = &(source), .dtype = (type), .channels = (width), .clouds = 1 }
#define STEP(copies)                                                                                         \
  { .measure = TRAINING_STEP, .data = &LIDAR, .dtype = J3D_F16, .channels = 64, .clouds = (copies) }
#define FPS(source, b, n, m)                                                                                 \
  { .measure = SAMPLING, .data = (source), .clouds = (b), .points = (n), .samples = (m) }
#define PILLARS(...)                                                                                         \
  { .segments = {__VA_ARGS__}, .measure = SEGMENTS, .data = &KITTI_CLOUD }
#define NEAR(source, ...)                                                                                    \
  { .neighbours = {__VA_ARGS__}, .measure = NEIGHBOURS, .data = &(source) }
#define BEV(source, width, ...)                                                                              \
  { .bev = {__VA_ARGS__}, .measure = POOLING, .data = &(source), .channels = (width) }
#define ON_SYNTH(...) BEV(SYNTH, 64, .geometry = SCATTERED, .form = __VA_ARGS__)
#define ON_FUSION(...) BEV(FUSION, 80, .geometry = FUSION_RIG, .form = __VA_ARGS__)
#define ON_DET(...) BEV(DET, 64, .geometry = DET_RIG, .form = __VA_ARGS__)
#define SPLAT(what, n, camera)                                                                               \
  { .measure = (what), .data = &PLAYBOT, .copies = (n), .view = (camera) }
#define SWEEP(what, n, camera, ...)                                                                          \
  { .sweep = {__VA_ARGS__}, .measure = (what), .data = &PLAYBOT, .copies = (n), .view = (camera) }
#define FRONT(...) SWEEP(RENDER_AND_BACKWARD, 1, "front", __VA_ARGS__)
#define SHUFFLED(what)                                                                                       \
  { .measure = (what), .data = &PLAYBOT, .copies = 12, .view = "overview", .shuffled = true }

/* A scene's workloads stay together, so that it is loaded once. */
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
    {.measure = FORWARD, .data = &LIDAR, .dtype = J3D_F16, .depthwise = true, .channels = 128, .clouds = 1},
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
    FPS(NULL, 16, 4096, 1024),
    FPS(NULL, 8, 16384, 256),
    FPS(NULL, 8, 16384, 4096),
    FPS(NULL, 64, 16384, 4096),
    FPS(&BUNNY, 1, 36000, 4096),
    FPS(&KITTI_CLOUD, 1, 120000, 256),
    FPS(&KITTI_CLOUD, 1, 120000, 4096),
    FPS(&KITTI_CLOUD, 1, 120000, 16384),
    FPS(NULL, 1, 1000000, 16384),
    FPS(NULL, 1, 10000000, 16384),
    PILLARS(.reduce = NULL),
    PILLARS(.reduce = "max"),
    PILLARS(.reduce = "max", .backward = true),
    PILLARS(.reduce = "mean"),
    PILLARS(.reduce = "mean", .backward = true),
    NEAR(KITTI_CLOUD, .task = BALLS, .key_points = 2048),
    NEAR(KITTI_CLOUD, .task = BALLS, .key_points = 16384),
    NEAR(KITTI_CLOUD, .task = BALLS, .key_points = 16384, .is_index_ready = true),
    NEAR(KITTI_CLOUD, .task = GROUPING, .key_points = 2048),
    NEAR(KITTI_CLOUD, .task = GROUPING, .key_points = 2048, .backward = true),
    NEAR(KITTI_CLOUD, .task = GROUPING, .key_points = 16384),
    NEAR(KITTI_CLOUD, .task = GROUPING, .key_points = 16384, .backward = true),
    NEAR(KITTI_CLOUD, .task = NEAREST),
    NEAR(KITTI_CLOUD, .task = NEAREST, .is_index_ready = true),
    NEAR(ROOM, .task = NEAREST),
    NEAR(ROOM, .task = NEAREST, .is_index_ready = true),
    NEAR(KITTI_CLOUD, .task = THREE_NEAREST, .key_points = 16384),
    NEAR(KITTI_CLOUD, .task = THREE_NEAREST, .key_points = 16384, .is_index_ready = true),
    NEAR(KITTI_CLOUD, .task = INTERPOLATION, .key_points = 16384),
    NEAR(KITTI_CLOUD, .task = INTERPOLATION, .key_points = 16384, .backward = true),
    NEAR(KITTI_CLOUD, .task = VOXEL_WINDOWS),
    NEAR(KITTI_CLOUD, .task = VOXEL_WINDOWS, .is_index_ready = true),
    ON_SYNTH(SORTED_INTERVALS),
    ON_SYNTH(SORTED_INTERVALS, .backward = true),
    ON_SYNTH(SORTED_INTERVALS, .with_map = true),
    ON_SYNTH(SORTED_INTERVALS, .backward = true, .with_map = true),
    ON_FUSION(SORTED_INTERVALS),
    ON_FUSION(SORTED_INTERVALS, .backward = true),
    ON_FUSION(SORTED_INTERVALS, .with_map = true),
    ON_FUSION(SORTED_INTERVALS, .backward = true, .with_map = true),
    ON_FUSION(SORTED_INTERVALS, .half = true),
    ON_FUSION(UNSORTED_COORDS, .with_map = true, .channels_first = true),
    ON_FUSION(UNSORTED_COORDS, .with_map = true, .channels_first = true, .deterministic = true),
    ON_FUSION(FUSED_RANKS),
    ON_FUSION(FUSED_RANKS, .backward = true),
    ON_FUSION(FUSED_RANKS, .with_map = true),
    ON_FUSION(FUSED_RANKS, .backward = true, .with_map = true),
    ON_FUSION(FUSED_RANKS, .deterministic = true),
    ON_FUSION(FUSED_RANKS, .channels_first = true),
    ON_FUSION(FUSED_RANKS, .backward = true, .channels_first = true),
    ON_FUSION(FUSED_RANKS, .half = true),
    ON_DET(SORTED_INTERVALS),
    ON_DET(SORTED_INTERVALS, .backward = true),
    ON_DET(SORTED_INTERVALS, .with_map = true),
    ON_DET(SORTED_INTERVALS, .backward = true, .with_map = true),
    ON_DET(FUSED_RANKS),
    ON_DET(FUSED_RANKS, .backward = true),
    ON_DET(FUSED_RANKS, .with_map = true),
    ON_DET(FUSED_RANKS, .backward = true, .with_map = true),
    ON_DET(FUSED_RANKS, .deterministic = true),
    BEV(CROWD, 80, .geometry = ONE_CELL, .form = SORTED_INTERVALS),
    {.measure = BOX_IOU, .boxes = 4096},
    {.measure = BOX_NMS, .boxes = 4096},
    {.measure = BOX_NMS, .boxes = 9000},
    {.measure = POINTS_IN_BOXES, .data = &KITTI_CLOUD, .boxes = 128},
    SPLAT(RENDER, 1, "front"),
    SPLAT(FAST_RENDER, 1, "front"),
    SPLAT(RENDER_AND_BACKWARD, 1, "front"),
    SPLAT(RENDER, 1, "close"),
    SPLAT(FAST_RENDER, 1, "close"),
    SPLAT(RENDER_AND_BACKWARD, 1, "close"),
    FRONT("narrow", .zoom = 8),
    FRONT("wide4", .zoom = 1 / 4.0f),
    FRONT("wide16", .zoom = 1 / 16.0f),
    FRONT("far", .zoom = 1 / 128.0f),
    FRONT("back4", .retreat = 4),
    FRONT("back32", .retreat = 32),
    FRONT("64px", .width = 64),
    FRONT("480px", .width = 480),
    FRONT("8k", .width = 7680),
    FRONT("specks", .sizes = SPECKS),
    FRONT("needles", .sizes = NEEDLES),
    FRONT("huge", .sizes = SOME_HUGE),
    SPLAT(RENDER, 12, "overview"),
    SPLAT(FAST_RENDER, 12, "overview"),
    SPLAT(RENDER_AND_BACKWARD, 12, "overview"),
    SPLAT(RENDER, 12, "inside"),
    SPLAT(FAST_RENDER, 12, "inside"),
    SPLAT(RENDER_AND_BACKWARD, 12, "inside"),
    SWEEP(RENDER, 12, "overview", "wide2", .zoom = 1 / 2.0f),
    SWEEP(RENDER, 12, "overview", "wide4", .zoom = 1 / 4.0f),
    SWEEP(RENDER, 12, "overview", "far", .zoom = 1 / 16.0f),
    SWEEP(RENDER, 12, "overview", "wide256", .zoom = 1 / 256.0f),
    SHUFFLED(RENDER),
    SHUFFLED(RENDER_AND_BACKWARD),
    SPLAT(RENDER, 4, "overview"),
    SPLAT(RENDER_AND_BACKWARD, 4, "overview"),
    SPLAT(RENDER, 24, "overview"),
    SPLAT(RENDER_AND_BACKWARD, 24, "overview"),
    SPLAT(RENDER, 40, "overview"),
    SPLAT(RENDER_AND_BACKWARD, 40, "overview"),
    {.measure = IMAGE_LOSS},
    SPLAT(SCENE_STEP, 4, "overview"),
};

static void name_workload(Bench *bench) {
  const Workload *work = bench->workload;
  char uniform[32], scene[64];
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
                                        [BACKBONE_WITHOUT_GRAPH] = "backbone-calls",
                                        [RENDER] = "fwd",
                                        [FAST_RENDER] = "fast",
                                        [RENDER_AND_BACKWARD] = "fwd+bwd"};
  const char *target = bench->session->info.target; /* an older one runs as PTX, and is named compute_NN */
  const char *older = strstr(target, "compute_") ? strchr(target, '_') : NULL;
  if (work->measure >= RENDER) {
    bench_splat_name_scene(bench, scene, sizeof scene);
    snprintf(bench->name, sizeof bench->name, "splat/%s/%s", scene, ENDINGS[work->measure]);
  } else if (work->measure == POOLING)
    bench_bev_name(bench, bench->name, sizeof bench->name);
  else if (work->boxes)
    bench_boxes_name(bench, bench->name, sizeof bench->name);
  else if (work->measure <= DISPATCH)
    snprintf(bench->name, sizeof bench->name, "engine/%s%s%s", bench->folder ? "" : data,
             bench->folder ? "" : "/", ENDINGS[work->measure]);
  else if (work->measure <= FORWARD_AND_BACKWARD)
    snprintf(bench->name, sizeof bench->name, "conv/%s/c%d/%s/%s%s%s", data, work->channels,
             work->tf32 ? "tf32" : j3d_dtype_name(work->dtype),
             work->depthwise ? "depthwise" : ENDINGS[work->measure], older ? "-sm" : "",
             older ? older + 1 : "");
  else if (work->measure == SEGMENTS)
    bench_segments_name(bench, bench->name, sizeof bench->name);
  else if (work->measure == NEIGHBOURS)
    bench_neighbours_name(bench, bench->name, sizeof bench->name);
  else if (work->measure == IMAGE_LOSS)
    bench_image_loss_name(bench, bench->name, sizeof bench->name);
  else if (work->measure == SCENE_STEP)
    bench_train_name(bench, bench->name, sizeof bench->name);
  else if (work->measure == TRAINING_STEP)
    snprintf(bench->name, sizeof bench->name, "conv/%s/step/x%d", data, work->clouds);
  else if (work->measure != SAMPLING)
    snprintf(bench->name, sizeof bench->name, "conv/%s/%s", data, ENDINGS[work->measure]);
  else
    snprintf(bench->name, sizeof bench->name, "fps/%s/m%d", data, work->samples);
}

bool bench_find_file(const Bench *bench, const char *file, char *path) {
  static const char *const SUBFOLDERS[] = {"", "spconv/data/", "bev-fps/data/", "splat/data/"};
  for (int i = 0; i < COUNT_OF(SUBFOLDERS); i++) {
    snprintf(path, PATH_MAX, "%s/%s%s", bench->folder, SUBFOLDERS[i], file);
    if (access(path, F_OK) == 0)
      return true;
  }
  return FAILED("there is no %s in %s", file, bench->folder);
}

bool bench_wall_time(Session *session, Work work, int rounds, int calls, bool until_done,
                     double *microseconds) {
  double times[MAX_ROUNDS];
  rounds = session_is_emulated(session) ? 1 : rounds;
  for (int round = 0; round < rounds; round++) {
    bool fine = ok(j3d_stream_wait(session->context, work.stream));
    const double start = now_us();
    for (int i = 0; fine && i < calls; i++)
      fine = ok(work.call(work.state));
    if (!fine || (until_done && !ok(j3d_stream_wait(session->context, work.stream))))
      return false;
    times[round] = (now_us() - start) / calls;
  }
  *microseconds = median(times, rounds);
  return ok(j3d_check(session->context, work.stream));
}

void bench_open_line(const Bench *bench, const Measurement *result) {
  json_open(NULL, '{');
  json_text("workload", bench->name);
  json_number("us", result->microseconds);
  json_bool("checked", !result->is_wrong);
  if (result->choice.variant)
    json_text("variant", result->choice.variant);
  if (result->choice.origin)
    json_text("origin", result->choice.origin);
  if (result->outputs)
    json_int("outputs", result->outputs);
  if (result->bytes)
    json_int("bytes", result->bytes);
}

void bench_close_line(const Bench *bench) {
  session_describe(bench->session);
  json_close('}');
}

void bench_print(const Bench *bench, const Measurement *result) {
  bench_open_line(bench, result);
  bench_close_line(bench);
}

/* A failure is told at once and the rest goes on, so that one bad variant does not cost a whole sweep. */
static bool passed(Bench *bench, bool fine) {
  if (!fine)
    note("%s%s%s: %s", bench->name, bench->variant ? " with " : "", bench->variant ? bench->variant : "",
         failure_message());
  bench->failures += !fine;
  return fine;
}

static bool run_variant(Bench *bench, const char *path) {
  const Measure measure = bench->workload->measure;
  if (measure >= RENDER)
    return bench_splat(bench);
  if (measure == POOLING)
    return bench_bev(bench);
  if (measure == IMAGE_LOSS)
    return bench_image_loss(bench);
  if (measure == SCENE_STEP)
    return bench_train(bench, path);
  const bool fine = measure == FIRST_CALL || measure == WARM_START             ? bench_start_up(bench, path)
                    : measure == BACKBONE || measure == BACKBONE_WITHOUT_GRAPH ? bench_backbone(bench, path)
                    : bench->workload->boxes                                   ? bench_boxes(bench, path)
                    : measure == SEGMENTS                                      ? bench_segments(bench, path)
                    : measure == NEIGHBOURS                                    ? bench_neighbours(bench, path)
                    : measure == SAMPLING                                      ? bench_fps(bench, path)
                                                                               : bench_conv(bench, path);
  session_free_memory(bench->session);
  return fine;
}

static bool is_too_large(const Bench *bench) {
  const Workload *work = bench->workload;
  return work->measure == POOLING ? bench_bev_is_too_large(bench)
                                  : bench->folder && work->copies > 1 && session_is_emulated(bench->session);
}

static bool prepare(Bench *bench, const char *path) {
  const Measure measure = bench->workload->measure;
  return measure == POOLING ? bench_bev_prepare(bench, path)
                            : measure < RENDER || bench_splat_prepare(bench, path);
}

/* Once with the plan's own choice, or once for each --variant. */
static void run_workload(Bench *bench, const Arguments *arguments) {
  const Workload *work = bench->workload;
  const bool has_variants = work->measure != FIRST_CALL && work->measure != WARM_START &&
                            work->measure != BACKBONE && work->measure != BACKBONE_WITHOUT_GRAPH &&
                            work->measure != SCENE_STEP;
  char found[PATH_MAX];
  const char *path = bench->folder && work->data && work->data->file ? found : NULL;
  bench->variant = NULL;
  if (is_too_large(bench)) {
    note("%s is too large to emulate", bench->name);
    return;
  }
  if (!passed(bench, (!path || bench_find_file(bench, work->data->file, found)) && prepare(bench, path)))
    return;
  for (int i = 0; (has_variants && (bench->variant = option_at(arguments, "--variant", i))) || i == 0; i++)
    passed(bench, run_variant(bench, path));
}

typedef struct {
  Bench *bench;
  const Arguments *arguments;
  const char *pattern; /* that no name has matched so far, or NULL */
} Walk;

static j3d_status match_case(void *user, const j3d_case *declared) {
  Walk *walk = user;
  bench_name_case(walk->bench, declared);
  if (walk->pattern && pattern_matches(walk->pattern, walk->bench->name))
    walk->pattern = NULL;
  return J3D_OK;
}

static j3d_status run_case(void *user, const j3d_case *declared) {
  const Walk *walk = user;
  Bench *bench = walk->bench;
  const j3d_case each = bench_name_case(bench, declared);
  if (patterns_allow(walk->arguments, bench->name))
    for (int i = 0; (bench->variant = option_at(walk->arguments, "--variant", i)) || i == 0; i++)
      passed(bench, bench_case(bench, &each));
  return J3D_OK;
}

static bool any_workload_matches(Bench *bench, const char *pattern) {
  for (bench->workload = WORKLOADS; bench->workload < WORKLOADS + COUNT_OF(WORKLOADS); bench->workload++) {
    name_workload(bench);
    if (pattern_matches(pattern, bench->name))
      return true;
  }
  Walk walk = {.bench = bench, .pattern = pattern};
  return ok(j3d_cases("bench", match_case, &walk)) &&
         (!walk.pattern || MISUSED("no workload matches '%s'", pattern));
}

static bool verb_bench(Session *session, const Arguments *arguments) {
  char names[COUNT_OF(WORKLOADS)][128];
  Bench bench = {.session = session, .folder = option(arguments, "--data")};
  for (int i = 0; i < arguments->count; i++)
    if (!any_workload_matches(&bench, arguments->positional[i]))
      return false;
  for (int i = 0, matched = 0; i < COUNT_OF(WORKLOADS); i++) {
    bench.workload = &WORKLOADS[i];
    name_workload(&bench);
    bool wanted = patterns_allow(arguments, bench.name);
    for (int earlier = 0; earlier < matched; earlier++) /* generated data makes several into one */
      wanted &= strcmp(names[earlier], bench.name) != 0;
    if (!wanted)
      continue;
    memcpy(names[matched++], bench.name, sizeof bench.name);
    show_progress(bench.name, i, COUNT_OF(WORKLOADS));
    run_workload(&bench, arguments);
    if (!bench.splat) /* whose scene stays on the device */
      session_free_memory(session);
  }
  bench_bev_close(&bench);
  bench_splat_close(&bench);
  session_free_memory(session);
  return ok(j3d_cases("bench", run_case, &(Walk){.bench = &bench, .arguments = arguments})) &&
         (!bench.failures || FAILED("%d of the runs failed", bench.failures));
}

const Verb VERB_BENCH = {
    .name = "bench",
    .run = verb_bench,
    .need = NEEDS_DEVICE,
    .most_positional = MAX_ARGUMENTS,
    .options = "--target= --data= --variant=+",
    .usage = " [PATTERN]... [--data DIR] [--variant V]...",
    .summary = "check and time the workloads, a JSON line each",
};
