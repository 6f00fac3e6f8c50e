/* The benchmarks of neighbours. Each is a chain of calls, which run once to be checked. The last ones are
 * timed. */
#include "reference/neighbours.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jit3d/ops/group.h>
#include <jit3d/ops/neighbours.h>
#include <jit3d/ops/voxel_query.h>

#include "base/numbers.h"
#include "cli/bench/bench.h"
#include "cli/bench/street.h"
#include "cli/bench/voxel_windows.h"
#include "reference/lists.h"
#include "reference/values.h"

enum { SAMPLES = 16, CHANNELS = 64, CARS = 128, REACH = 4, FEATURE_SEED = 5, GRADIENT_SEED = 6 };
enum { EMULATED_SHARE = 256, MOST_CHECKED_DISTANCES = 1 << 28, MOST_STEPS = 3, MOST_HOST_ARRAYS = 4 };

#define BALL_RADIUS 0.8
#define WINDOW_RADIUS 0.4
#define SUM_TOLERANCE 1e-4 /* for up to hundreds of terms, each at most 1 */

typedef struct {
  j3d_operation_plan *plan;
  union {
    j3d_call head;
    j3d_point_index_call index;
    j3d_knn_call knn;
    j3d_ball_query_call ball;
    j3d_voxel_table_call table;
    j3d_voxel_query_call window;
    j3d_group_call group;
    j3d_group_backward_call group_backward;
    j3d_interpolate_call mix;
    j3d_interpolate_backward_call mix_backward;
  };
} Step;

typedef struct {
  const Bench *bench;
  const NeighbourWork *work;
  Step steps[MOST_STEPS];
  int step_count;
  void *arrays[MOST_HOST_ARRAYS]; /* on the host, and freed at the end */
  int array_count;
  void *operands[2];            /* likewise: the features and the results of grouping */
  j3d_tensor lists, host_lists; /* what the search found */
  float *distances;             /* on the host, and squared */
  Measurement result;
} Job;

/* Without --data, an emulator takes less. */
static int64_t scaled(const Bench *bench, int64_t size) {
  return !bench->folder && session_is_emulated(bench->session) ? max_i64(size / EMULATED_SHARE, 1) : size;
}

static bool groups(const NeighbourWork *work) {
  return work->task == GROUPING || work->task == INTERPOLATION;
}

/* ---- Memory and steps ---- */

static void **new_array(Job *job) { return &job->arrays[job->array_count++]; }

static bool on_device(const Job *job, const void *host, j3d_dtype dtype, int64_t rows, int64_t cols,
                      j3d_tensor *tensor) {
  return session_tensor(job->bench->session, host, dtype, rows, cols, tensor);
}

static bool fetch(Job *job, const j3d_tensor *tensor, j3d_tensor *host) {
  void **array = new_array(job);
  const bool fine = session_fetch(job->bench->session, tensor, array);
  *host = *tensor;
  host->data = *array;
  return fine;
}

static Step *new_step(Job *job) { return &job->steps[job->step_count++]; }

/* Plans the step, gives it a workspace and runs it once. An `index` is a buffer for it to fill. */
static bool start(Job *job, Step *step, const char *operation, int64_t size, j3d_buffer *index) {
  Session *session = job->bench->session;
  const bool is_timed = groups(job->work) == (strcmp(operation, "group") == 0);
  const j3d_operation_plan_desc desc = {.size = sizeof desc,
                                        .operation = operation,
                                        .sizes = {size, size, size},
                                        .variant = is_timed ? job->bench->variant : NULL};
  j3d_buffer *workspace = &step->head.workspace;
  return ok(j3d_operation_plan_create(session->context, &desc, &step->plan)) &&
         ok(j3d_operation_plan_choice(step->plan, size, &job->result.choice)) &&
         ok(j3d_op_measure(step->plan, &step->head)) &&
         (!workspace->bytes || session_allocate(session, workspace->bytes, &workspace->data)) &&
         (!index || session_allocate(session, index->bytes, &index->data)) &&
         ok(j3d_op_run(step->plan, &step->head, NULL));
}

static const Step *first_timed_step(const Job *job) {
  return groups(job->work) || job->work->is_index_ready ? &job->steps[job->step_count - 1] : job->steps;
}

static j3d_status run_timed_steps(void *state) {
  const Job *job = state;
  j3d_status status = J3D_OK;
  for (const Step *step = first_timed_step(job); status == J3D_OK && step < job->steps + job->step_count;
       step++)
    status = j3d_op_run(step->plan, &step->head, NULL);
  return status;
}

/* ---- Searches ---- */

static bool has_list(const Job *job, int64_t query, const int32_t *wanted) {
  const int64_t places = job->host_lists.cols;
  return memcmp((const int32_t *)job->host_lists.data + query * places, wanted, places * sizeof *wanted) ==
             0 ||
         FAILED("query %" PRId64 " has other neighbours than the reference's", query);
}

/* Brute force is slow, so it takes evenly spread queries. */
static bool check_search(const Job *job, PointSet cloud, PointSet queries) {
  const int64_t places = job->lists.cols, step = 1 + queries.count * cloud.count / MOST_CHECKED_DISTANCES;
  for (int64_t query = 0; query < queries.count; query += step) {
    const float *at = queries.points + 3 * query;
    int32_t wanted[SAMPLES];
    float distances[SAMPLES];
    if (job->distances)
      nearest_reference(cloud, at, places, wanted, distances);
    else
      pad_indices(wanted, region_reference(cloud, at, &(Region){.radius = BALL_RADIUS}, places, wanted),
                  places, true);
    if (!has_list(job, query, wanted))
      return false;
    for (int64_t place = 0; job->distances && place < places; place++)
      if (job->distances[query * places + place] != distances[place])
        return FAILED("query %" PRId64 " has other distances than the reference's", query);
  }
  return true;
}

static bool find_in_balls(Job *job, const j3d_point_index_call *built, j3d_tensor queries) {
  Step *step = new_step(job);
  step->ball = (j3d_ball_query_call){.head = {sizeof step->ball, "ball_query", {0}},
                                     .clouds = 1,
                                     .rows = built->points.rows,
                                     .index = built->index,
                                     .queries = queries,
                                     .samples = job->lists.cols,
                                     .radius = BALL_RADIUS,
                                     .indices = job->lists};
  return start(job, step, "neighbours", built->points.rows, NULL);
}

static bool find_nearest(Job *job, const j3d_point_index_call *built, j3d_tensor queries) {
  Step *step = new_step(job);
  step->knn = (j3d_knn_call){.head = {sizeof step->knn, "knn", {0}},
                             .clouds = 1,
                             .rows = built->points.rows,
                             .index = built->index,
                             .queries = queries,
                             .k = job->lists.cols,
                             .indices = job->lists};
  j3d_tensor distances = {0};
  const bool fine =
      on_device(job, NULL, J3D_F32, job->lists.rows, job->lists.cols, &step->knn.squared_distances) &&
      start(job, step, "neighbours", built->points.rows, NULL) &&
      fetch(job, &step->knn.squared_distances, &distances);
  job->distances = distances.data;
  return fine;
}

static bool search(Job *job, PointSet cloud, PointSet queries, int64_t places, bool in_balls) {
  Step *build = new_step(job);
  build->index = (j3d_point_index_call)J3D_POINT_INDEX_CALL_INIT;
  j3d_tensor device_queries = {0};
  return on_device(job, cloud.points, J3D_F32, cloud.count, 3, &build->index.points) &&
         (queries.points == cloud.points ||
          on_device(job, queries.points, J3D_F32, queries.count, 3, &device_queries)) &&
         on_device(job, NULL, J3D_I32, queries.count, places, &job->lists) &&
         start(job, build, "neighbours", cloud.count, &build->index.index) &&
         (in_balls ? find_in_balls : find_nearest)(job, &build->index, device_queries) &&
         fetch(job, &job->lists, &job->host_lists) && check_search(job, cloud, queries);
}

static bool check_windows(Job *job, const VoxelWindows *scene) {
  const VoxelWindow window = {scene->table, WINDOW_GRID, (int32_t[]){REACH, REACH, REACH},
                              scene->voxels.positions, WINDOW_RADIUS};
  for (int64_t query = 0; query < scene->queries.count; query++) {
    int32_t wanted[SAMPLES];
    const int64_t count = window_reference(&window, scene->queries.positions + 3 * query,
                                           scene->queries.coords + 4 * query + 1, SAMPLES, wanted);
    pad_indices(wanted, count, SAMPLES, true);
    job->result.outputs += count > 0;
    if (!has_list(job, query, wanted))
      return false;
  }
  return true;
}

static bool search_windows(Job *job, const VoxelWindows *scene) {
  const j3d_integers shape = {3, {WINDOW_GRID[0], WINDOW_GRID[1], WINDOW_GRID[2]}};
  const PlacedCells *voxels = &scene->voxels, *queries = &scene->queries;
  Step *fill = new_step(job), *query = new_step(job);
  fill->table =
      (j3d_voxel_table_call){.head = {sizeof fill->table, "voxel_table", {0}}, .batch = 1, .shape = shape};
  if (!on_device(job, voxels->coords, J3D_I32, voxels->count, 4, &fill->table.coords) ||
      !on_device(job, NULL, J3D_I32, 1, (int64_t)shape.at[0] * shape.at[1] * shape.at[2], &fill->table.table))
    return false;
  query->window = (j3d_voxel_query_call){.head = {sizeof query->window, "voxel_query", {0}},
                                         .shape = shape,
                                         .table = fill->table.table,
                                         .reach = {3, {REACH, REACH, REACH}},
                                         .radius = WINDOW_RADIUS,
                                         .samples = SAMPLES};
  return on_device(job, voxels->positions, J3D_F32, voxels->count, 3, &query->window.points) &&
         on_device(job, queries->positions, J3D_F32, queries->count, 3, &query->window.queries) &&
         on_device(job, queries->coords, J3D_I32, queries->count, 4, &query->window.query_coords) &&
         on_device(job, NULL, J3D_I32, queries->count, SAMPLES, &query->window.indices) &&
         start(job, fill, "voxel_query", queries->count, NULL) &&
         start(job, query, "voxel_query", queries->count, NULL) &&
         fetch(job, &query->window.indices, &job->host_lists) && check_windows(job, scene);
}

/* ---- Grouping ---- */

/* Turns the distances into weights. */
static void weigh(const Job *job) {
  const int64_t places = job->lists.cols;
  for (float *own = job->distances; own < job->distances + job->lists.rows * places; own += places) {
    double total = 0;
    for (int64_t place = 0; place < places; place++)
      total += 1 / (sqrt((double)own[place]) + 1e-8);
    for (int64_t place = 0; place < places; place++)
      own[place] = (float)(1 / (sqrt((double)own[place]) + 1e-8) / total);
  }
}

static void describe_grouping(Step *step, const Job *job, j3d_tensor weights, j3d_tensor features,
                              j3d_tensor results) {
#define CALL(name, ...)                                                                                      \
  (j3d_##name##_call) {                                                                                      \
    {sizeof(j3d_##name##_call), #name, {0}}, .rows = features.rows, .indices = job->lists, .clouds = 1,      \
                                             __VA_ARGS__                                                     \
  }
  if (job->work->task == GROUPING && job->work->backward)
    step->group_backward =
        CALL(group_backward, .channels_first = 1, .grad_grouped = results, .grad_features = features);
  else if (job->work->task == GROUPING)
    step->group = CALL(group, .channels_first = 1, .features = features, .grouped = results);
  else if (job->work->backward)
    step->mix_backward =
        CALL(interpolate_backward, .weights = weights, .grad_mixed = results, .grad_features = features);
  else
    step->mix = CALL(interpolate, .weights = weights, .features = features, .mixed = results);
#undef CALL
}

static bool agrees(const j3d_tensor *got, const j3d_tensor *wanted, double tolerance) {
  for (int64_t i = 0; i < got->rows * got->cols; i++)
    if (!(fabsf(((const float *)got->data)[i] - ((const float *)wanted->data)[i]) <= tolerance))
      return FAILED("row %" PRId64 " differs from the reference's", i / got->cols);
  return true;
}

/* By the lists that the search left, with weights if it left distances too. */
static bool group_rows(Job *job, int64_t rows) {
  enum { FEATURES, RESULTS };
  const bool mixes = job->distances, backward = job->work->backward;
  const int input = backward ? RESULTS : FEATURES, output = backward ? FEATURES : RESULTS;
  const int64_t queries = job->lists.rows;
  j3d_tensor host[] = {
      {.dtype = J3D_F32, .rows = rows, .cols = CHANNELS},
      {.dtype = J3D_F32, .rows = mixes ? queries : queries * CHANNELS, .cols = mixes ? CHANNELS : SAMPLES}};
  j3d_tensor device[2], weights = {0}, got;
  for (int i = FEATURES; i <= RESULTS; i++) {
    float *values = host[i].data = job->operands[i] = calloc(host[i].rows * host[i].cols, sizeof *values);
    if (!values)
      return FAILED("out of memory");
    if (i == input)
      values_fill(&(Random){(uint64_t)(backward ? GRADIENT_SEED : FEATURE_SEED) << 32}, J3D_F32, values,
                  host[i].rows * host[i].cols, 1);
    if (!on_device(job, i == input ? values : NULL, J3D_F32, host[i].rows, host[i].cols, &device[i]))
      return false;
  }
  if (mixes)
    weigh(job);
  if (mixes && !on_device(job, job->distances, J3D_F32, queries, job->lists.cols, &weights))
    return false;
  Step *step = new_step(job);
  describe_grouping(step, job, weights, device[FEATURES], device[RESULTS]);
  const Lists lists = {
      1, NULL, NULL, &job->host_lists, job->distances, !mixes, &host[FEATURES], &host[RESULTS], NULL};
  return start(job, step, "group", queries, NULL) && fetch(job, &device[output], &got) &&
         (lists_reference(&lists, backward) || FAILED("out of memory")) &&
         agrees(&got, &host[output], mixes || backward ? SUM_TOLERANCE : 0);
}

/* ---- The workloads ---- */

void bench_neighbours_name(const Bench *bench, char *name, size_t capacity) {
  static const char *const TASKS[] = {
      [BALLS] = "ball",        [GROUPING] = "group",       [NEAREST] = "knn",
      [THREE_NEAREST] = "nn3", [INTERPOLATION] = "interp", [VOXEL_WINDOWS] = "voxel-query"};
  const NeighbourWork *work = &bench->workload->neighbours;
  const Data *source = bench->workload->data;
  char data[32], size[32] = "";
  if (bench->folder)
    snprintf(data, sizeof data, "%s", strcmp(source->name, "room") == 0 ? "room" : "scan");
  else
    snprintf(data, sizeof data, "cars%" PRId64, scaled(bench, source->size));
  if (work->task == NEAREST)
    snprintf(size, sizeof size, "/k%d", SAMPLES);
  else if (work->key_points)
    snprintf(size, sizeof size, "/%" PRId64, scaled(bench, work->key_points));
  const char *ending = work->is_index_ready ? "/query" : work->backward ? "/bwd" : groups(work) ? "/fwd" : "";
  snprintf(name, capacity, "points/%s/%s%s%s", TASKS[work->task], data, size, ending);
}

static bool run_and_check(Job *job, PointSet cloud) {
  const NeighbourTask task = job->work->task;
  if (task == VOXEL_WINDOWS) {
    VoxelWindows scene;
    const bool fine = voxel_windows_make(cloud.points, cloud.count, scaled(job->bench, CARS), &scene) &&
                      search_windows(job, &scene);
    voxel_windows_free(&scene);
    return fine;
  }
  if (task == NEAREST)
    return search(job, cloud, cloud, SAMPLES, false);

  const int64_t count = scaled(job->bench, job->work->key_points);
  float *picked = calloc(count, sizeof(float[3]));
  if (!picked)
    return FAILED("out of memory");
  for (int64_t i = 0; i < count; i++)
    memcpy(picked + 3 * i, cloud.points + 3 * (i * cloud.count / count), sizeof(float[3]));
  const PointSet key_points = {picked, count};
  const bool in_balls = task == BALLS || task == GROUPING;
  const bool fine =
      in_balls ? search(job, cloud, key_points, SAMPLES, true) : search(job, key_points, cloud, 3, false);
  free(picked);
  return fine && (!groups(job->work) || group_rows(job, in_balls ? cloud.count : count));
}

bool bench_neighbours(const Bench *bench, const char *path) {
  Job job = {.bench = bench, .work = &bench->workload->neighbours};
  void **points = new_array(&job);
  int64_t count = scaled(bench, bench->workload->data->size);
  const bool fine = load_points(path, points, &count) && (count || FAILED("%s has no points", path)) &&
                    run_and_check(&job, (PointSet){*points, count}) &&
                    session_time(bench->session, run_timed_steps, &job, &job.result.microseconds);
  if (fine) {
    job.result.bytes = (int64_t)first_timed_step(&job)->head.workspace.bytes;
    bench_print(bench, &job.result);
  }
  while (job.step_count)
    j3d_operation_plan_destroy(job.steps[--job.step_count].plan);
  free(job.operands[0]);
  free(job.operands[1]);
  while (job.array_count)
    free(job.arrays[--job.array_count]);
  return fine;
}
