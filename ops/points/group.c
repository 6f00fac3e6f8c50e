/* Grouping, interpolation and vector pooling, and their gradients. */
#include "templates/points/group.h"

#include <jit3d/ops/group.h>

#include "ops/common/sort.h"
#include "ops/points/clouds.h"
#include "ops/sparse/features.h"

enum { OWN, SORT, REQUESTS };
enum { KEY_BYTES = 4, MOST_ENTRIES = (1 << 30) - 1, MOST_TEAM_BITS = 5 };

/* What the operators have in common. In a backward pass, `features` and `results` are gradients. */
typedef struct {
  int64_t clouds, rows, channels, query_rows, samples;
  bool channels_first;
  const j3d_tensor *offsets, *query_offsets, *indices, *weights, *features, *results;
  VectorGrid grid;
} Job;

#define JOB_OF(call, ...)                                                                                    \
  ((Job){.clouds = (call)->clouds,                                                                           \
         .rows = (call)->rows,                                                                               \
         .channels = (call)->channels,                                                                       \
         .query_rows = (call)->query_rows,                                                                   \
         .samples = (call)->samples,                                                                         \
         .offsets = &(call)->offsets,                                                                        \
         .query_offsets = &(call)->query_offsets,                                                            \
         .indices = &(call)->indices,                                                                        \
         __VA_ARGS__})

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  *count = REQUESTS;
  requests[OWN] = variant->request;
  TRY(problem_add_parameters(problem, &requests[OWN]));
  return sort_request(KEY_BYTES, &requests[SORT]);
}

static int64_t entries_of(const Job *job) { return job->query_rows * job->samples; }

static j3d_status check_entries(const Job *job) {
  REQUIRE(entries_of(job) <= MOST_ENTRIES, "`indices` has %" PRId64 " entries; the limit is 2^30 - 1",
          entries_of(job));
  const int64_t cells = job->query_rows * job->grid.sides[0] * job->grid.sides[1] * job->grid.sides[2];
  REQUIRE(cells <= MOST_ENTRIES, "the queries have %" PRId64 " cells; the limit is 2^30 - 1", cells);
  return J3D_OK;
}

static bool moves_in_quads(const j3d_tensor *tensor) {
  return tensor->cols % QUAD == 0 && tensor_is_aligned(tensor, tensor->cols);
}

static j3d_status args_for(const j3d_run *run, const Job *job, GroupArgs *args) {
  TRY(check_entries(job));
  *args = (GroupArgs){.indices = job->indices->data,
                      .weights = job->weights ? job->weights->data : NULL,
                      .features = matrix_of(job->features),
                      .results = matrix_of(job->results),
                      .grid = job->grid,
                      .fault = run->context->fault,
                      .entries = (int)entries_of(job),
                      .samples = (int)job->samples,
                      .channels = (int)job->channels,
                      .team_bits = (int)min_i64(ceil_log2(ceil_div(job->channels, QUAD)), MOST_TEAM_BITS),
                      .is_aligned = moves_in_quads(job->features) &&
                                    (job->channels_first || moves_in_quads(job->results))};
  TRY(clouds_of(job->clouds, job->rows, job->offsets, "rows", &args->clouds));
  return clouds_of(job->clouds, job->query_rows, job->query_offsets, "queries", &args->query_clouds);
}

static j3d_status launch_teams(const j3d_run *run, int kernel, int64_t items, const GroupArgs *args) {
  return LAUNCH_OVER(run, run_modules(run)[OWN], kernel, items << args->team_bits, *args);
}

/* ---- Forward ---- */

static j3d_status gather(const j3d_run *run, const Job *job) {
  const Module *module = run_modules(run)[OWN];
  GroupArgs args;
  TRY(args_for(run, job, &args));
  if (job->weights)
    return launch_teams(run, GROUP_MIX, job->query_rows, &args);
  if (!job->channels_first)
    return launch_teams(run, GROUP_CHANNELS_LAST, args.entries, &args);
  const int64_t blocks =
      blocks_for_any(module, GROUP_CHANNELS_FIRST, args.entries) * ceil_div(job->channels, SLAB);
  return LAUNCH_CHAINED(run->context, module, GROUP_CHANNELS_FIRST, blocks, args, run->stream);
}

static j3d_status group(const j3d_run *run) {
  const j3d_group_call *call = run->call;
  return gather(run, &JOB_OF(call, .channels_first = call->channels_first, .features = &call->features,
                             .results = &call->grouped));
}

static j3d_status interpolate(const j3d_run *run) {
  const j3d_interpolate_call *call = run->call;
  return gather(
      run, &JOB_OF(call, .weights = &call->weights, .features = &call->features, .results = &call->mixed));
}

#define GRID_OF(call)                                                                                        \
  ((VectorGrid){.sides = {(call)->grid.at[0], (call)->grid.at[1], (call)->grid.at[2]},                       \
                .dealt = (call)->cells.data,                                                                 \
                .shares = (call)->shares.data})

static j3d_status vector_pool(const j3d_run *run) {
  const j3d_vector_pool_call *call = run->call;
  VectorGrid grid = GRID_OF(call);
  grid.radius = (float)call->radius;
  for (int axis = 0; axis < 3; axis++)
    grid.cell_sizes[axis] = 2 * grid.radius / (float)grid.sides[axis];
  grid.takes_first = (int)call->first;
  grid.points = call->points.data;
  grid.queries = call->queries.data;
  grid.point_stride = (int)tensor_stride(&call->points);
  grid.query_stride = (int)tensor_stride(&call->queries);
  grid.counts = call->counts.data;
  grid.steps = call->steps.data;
  GroupArgs args;
  TRY(args_for(run, &JOB_OF(call, .features = &call->features, .results = &call->pooled, .grid = grid),
               &args));
  TRY(LAUNCH_OVER(run, run_modules(run)[OWN], VECTOR_DEAL, call->query_rows, args));
  return launch_teams(run, VECTOR_SUM, call->pooled.rows, &args);
}

/* ---- Backward ---- */

/* Gives the workspace's bytes. */
static size_t lay_out(const Job *job, void *workspace, GroupArgs *args, SortJob *sort) {
  const int64_t entries = entries_of(job);
  const size_t row_bytes = round_up(job->channels, QUAD) * sizeof(float);
  Arena arena = {workspace, 0};
  *sort = (SortJob){.key_bytes = KEY_BYTES,
                    .bits = (int)max_i64(ceil_log2(job->rows + 1), 1),
                    .capacity = entries,
                    .has_zeroed_counters = true};
  args->zeroed = args->runs = arena_take(&arena, job->rows, 2 * sizeof(int));
  args->zeroed_vectors = (long long)(arena.used + sort_counter_bytes(sort)) / 16;
  sort->workspace = arena_take(&arena, 1, sort_workspace_bytes(KEY_BYTES, entries));
  sort->keys = args->keys = arena_take(&arena, entries, KEY_BYTES);
  args->sorted_keys = sort->sorted_keys = arena_take(&arena, entries, KEY_BYTES);
  args->sorted_entries = sort->sorted_values = arena_take(&arena, entries, sizeof(uint32_t));
  args->merged = job->channels_first ? arena_take(&arena, entries, row_bytes) : NULL;
  for (int64_t level = 0, pieces = entries / PIECE; level < PIECE_LEVELS; level++, pieces /= PIECE)
    args->pieces[level] = arena_take(&arena, pieces, row_bytes);
  return arena.used;
}

static j3d_status measure(const j3d_run *run, const Job *job) {
  TRY(check_entries(job));
  ((j3d_call *)run->call)->workspace.bytes = lay_out(job, NULL, &(GroupArgs){0}, &(SortJob){0});
  return J3D_OK;
}

static j3d_status pull_back(const j3d_run *run, const Job *job) {
  const Module *module = run_modules(run)[OWN];
  GroupArgs args;
  SortJob sort;
  TRY(args_for(run, job, &args));
  lay_out(job, ((const j3d_call *)run->call)->workspace.data, &args, &sort);
  TRY(LAUNCH_OVER(run, module, job->channels_first ? GROUP_MERGE_ENTRIES : GROUP_LIST_ENTRIES,
                  max_i64(args.entries, args.zeroed_vectors / 16), args));
  TRY(sort_pairs(run->context, run_modules(run)[SORT], &sort, run->stream));
  TRY(LAUNCH_OVER(run, module, GROUP_FIND_RUNS, args.entries, args));
  for (int64_t pieces = args.entries / PIECE; pieces && args.level < PIECE_LEVELS; pieces /= PIECE) {
    args.level++;
    TRY(launch_teams(run, GROUP_SUM_PIECES, pieces, &args));
  }
  return launch_teams(run, GROUP_SUM_ROWS, job->rows, &args);
}

static Job group_gradient(const j3d_group_backward_call *call) {
  return JOB_OF(call, .channels_first = call->channels_first, .features = &call->grad_features,
                .results = &call->grad_grouped);
}

static Job interpolate_gradient(const j3d_interpolate_backward_call *call) {
  return JOB_OF(call, .weights = &call->weights, .features = &call->grad_features,
                .results = &call->grad_mixed);
}

static Job vector_gradient(const j3d_vector_pool_backward_call *call) {
  return JOB_OF(call, .weights = &call->shares, .features = &call->grad_features,
                .results = &call->grad_pooled, .grid = GRID_OF(call));
}

static j3d_status measure_group_backward(const j3d_run *run) {
  const Job job = group_gradient(run->call);
  return measure(run, &job);
}

static j3d_status group_backward(const j3d_run *run) {
  const Job job = group_gradient(run->call);
  return pull_back(run, &job);
}

static j3d_status measure_interpolate_backward(const j3d_run *run) {
  const Job job = interpolate_gradient(run->call);
  return measure(run, &job);
}

static j3d_status interpolate_backward(const j3d_run *run) {
  const Job job = interpolate_gradient(run->call);
  return pull_back(run, &job);
}

static j3d_status measure_vector_pool_backward(const j3d_run *run) {
  const Job job = vector_gradient(run->call);
  return measure(run, &job);
}

static j3d_status vector_pool_backward(const j3d_run *run) {
  const Job job = vector_gradient(run->call);
  return pull_back(run, &job);
}

j3d_hook group_reference, group_backward_reference, interpolate_reference, interpolate_backward_reference,
    vector_pool_reference, vector_pool_backward_reference;

const Implementation group_implementation = {
    .operators =
        (const j3d_op_hooks[]){{HOOKS_OF(group), group, .reference = group_reference},
                               {HOOKS_OF(group_backward), group_backward, measure_group_backward,
                                .reference = group_backward_reference},
                               {HOOKS_OF(interpolate), interpolate, .reference = interpolate_reference},
                               {HOOKS_OF(interpolate_backward), interpolate_backward,
                                measure_interpolate_backward, .reference = interpolate_backward_reference},
                               {HOOKS_OF(vector_pool), vector_pool, .reference = vector_pool_reference},
                               {HOOKS_OF(vector_pool_backward), vector_pool_backward,
                                measure_vector_pool_backward, .reference = vector_pool_backward_reference},
                               {0}},
    .list_requests = list_requests,
};
