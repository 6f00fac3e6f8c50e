/* Farthest point sampling: the kernels of each kind of variant, their workspace, and launching them. */
#include <inttypes.h>

#include "ops/common/sort.h"
#include "ops/fps/fps.h"
#include "templates/fps/fps.h"

enum { SAMPLE, CURVE, SORT, ROUNDS_REQUESTS };
enum { LONE_BLOCK = SAMPLE + 1, CLUSTER_REQUESTS }; /* for a stream that has no room for the cluster */

static bool takes_rounds(const Variant *variant) { return same(variant->request.name, "fps/rounds"); }

static int cluster_size(const Variant *variant) {
  return (int)params_number(&variant->request.params, "BLOCKS");
}

static j3d_status request_lone_block(const Problem *problem, const Params *cluster, Request *request) {
  *request = (Request){.name = "fps/block"};
  TRY(params_add_others(&request->params, cluster, "BLOCKS"));
  return problem_add_parameters(problem, request);
}

static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  requests[SAMPLE] = variant->request;
  TRY(problem_add_parameters(problem, &requests[SAMPLE]));
  *count = takes_rounds(variant) ? ROUNDS_REQUESTS : cluster_size(variant) ? CLUSTER_REQUESTS : 1;
  if (cluster_size(variant))
    return request_lone_block(problem, &variant->request.params, &requests[LONE_BLOCK]);
  requests[CURVE] = (Request){.name = "fps/curve"};
  TRY(problem_add_parameters(problem, &requests[CURVE]));
  return sort_request(sizeof(uint32_t), &requests[SORT]);
}

static size_t real_bytes(j3d_dtype dtype) { return dtype == J3D_F64 ? sizeof(double) : sizeof(float); }

static size_t lay_out_rounds(Arena arena, j3d_dtype dtype, int64_t blocks, int64_t rows, RoundsArgs *args,
                             SortJob *sort) {
  const size_t real = real_bytes(dtype);
  args->offsets_fall = arena_take(&arena, 1, sizeof(int));
  args->mailboxes = arena_take(&arena, blocks * FPS_MAILBOX_WORDS, sizeof *args->mailboxes);
  args->summaries = arena_take(&arena, blocks * 2 * FPS_MAX_WAVES, FPS_SUMMARY_REALS * real);
  args->order = sort->sorted_values = arena_take(&arena, rows, sizeof(uint32_t));

  /* The sort is over before the rounds begin. */
  Arena sorting = arena;
  sort->keys = args->places = arena_take(&sorting, rows, sizeof(uint32_t));
  sort->sorted_keys = arena_take(&sorting, rows, sizeof(uint32_t));
  sort->workspace = arena_take(&sorting, 1, sort_workspace_bytes(sizeof(uint32_t), rows));
  args->sorted = arena_take(&arena, rows, FPS_POINT_REALS * real);
  args->leftovers = arena_take(&arena, rows, 1);
  args->settled = arena_take(&arena, rows, FPS_SETTLED_REALS * real);
  return arena.used > sorting.used ? arena.used : sorting.used;
}

static bool is_idle(const j3d_fps_call *call) { return !call->clouds || !call->samples; }

static j3d_status measure(const j3d_run *run) {
  j3d_fps_call *call = run->call;
  const j3d_dtype dtype = ((const j3d_fps_problem *)run->problem)->dtype;
  const int64_t blocks = max_i64(call->clouds, run->context->device_info.multiprocessors);
  call->head.workspace.bytes =
      is_idle(call) ? 0
      : takes_rounds(&run->variant->loaded->variant)
          ? lay_out_rounds((Arena){0}, dtype, blocks, call->rows, &(RoundsArgs){0}, &(SortJob){0})
          : call->rows * real_bytes(dtype);
  return J3D_OK;
}

/* There is at least one cloud. */
static int64_t cloud_size(const j3d_fps_call *call) {
  return call->offsets.data && call->largest_cloud ? min_i64(call->largest_cloud, call->rows)
                                                   : ceil_div(call->rows, call->clouds);
}

/* The clouds share the multiprocessors, but a wave wants a point for each of its lanes. */
static int team_size(int multiprocessors, int threads, const j3d_fps_call *call) {
  const int64_t share = multiprocessors / call->clouds, useful = ceil_div(cloud_size(call), threads);
  return (int)max_i64(min_i64(min_i64(share, useful), min_i64(threads, FPS_MAX_TEAM)), 1);
}

/* Teams of any size give the same samples, and a team of one waits for no other block. So if the driver has
 * less room than it said, they shrink until it takes them. */
static j3d_status launch_teams(j3d_context *context, const Kernel *kernel, RoundsArgs rounds,
                               j3d_stream stream) {
  for (;; rounds.team /= 2) {
    const Launch launch = {kernel, (int64_t)rounds.job.clouds * rounds.team, &rounds, sizeof rounds,
                           .together = rounds.team > 1};
    const j3d_status status = launch_with(context, &launch, stream);
    if (status != J3D_ERROR_UNSUPPORTED || !launch.together)
      return status;
  }
}

static j3d_status launch_rounds(j3d_context *context, const Module *const *modules, const j3d_fps_call *call,
                                const FpsArgs *job, j3d_stream stream) {
  const Kernel *kernel = &modules[SAMPLE]->kernels[0];
  const int cloud_bits = ceil_log2(job->clouds);
  int together;
  TRY(launch_count_together(context, stream, &together));
  RoundsArgs rounds = {.job = *job,
                       .team = team_size(together, kernel->threads, call),
                       .place_bits = (int)min_i64(FPS_PLACE_BITS, 32 - cloud_bits)};
  SortJob sort = {.key_bytes = sizeof(uint32_t),
                  .bits = cloud_bits + rounds.place_bits,
                  .capacity = job->rows,
                  .has_zeroed_counters = true};
  const int64_t blocks = (int64_t)job->clouds * rounds.team;
  lay_out_rounds((Arena){call->head.workspace.data, 0}, call->points.dtype, blocks, job->rows, &rounds,
                 &sort);
  rounds.sort_counters = sort.workspace;
  rounds.sort_counter_vectors = (long long)sort_counter_bytes(&sort) / 16;

  TRY(LAUNCH_CHAINED(context, modules[CURVE], 0, blocks, rounds, stream));
  TRY(sort_pairs(context, modules[SORT], &sort, stream));
  return launch_teams(context, kernel, rounds, stream);
}

static j3d_status launch_serial(j3d_context *context, const LoadedVariant *variant, const FpsArgs *job,
                                j3d_stream stream) {
  const Kernel *kernel = &variant->modules[SAMPLE]->kernels[0];
  const int cluster = cluster_size(&variant->variant);
  bool fits;
  TRY(launch_cluster_fits(context, kernel, cluster, stream, &fits));
  if (!fits)
    return LAUNCH(context, variant->modules[LONE_BLOCK], 0, job->clouds, *job, stream);
  return launch_with(
      context, &(Launch){kernel, job->clouds * max_i64(cluster, 1), job, sizeof *job, .cluster = cluster},
      stream);
}

static j3d_status check_options(const j3d_fps_call *call) {
  const bool has_lengths = call->lengths.data, has_offsets = call->offsets.data;
  REQUIRE(!has_lengths || !has_offsets, "give `lengths` or `offsets`, not both");
  REQUIRE(!call->sample_counts.data || !call->sample_offsets.data,
          "give `sample_counts` or `sample_offsets`, not both");
  REQUIRE(!call->sample_offsets.data || call->clouds || !call->samples,
          "`sample_offsets` needs `clouds`, which is 0");
  REQUIRE(!call->starts.data || !call->start, "give `start` or `starts`, not both");
  REQUIRE(!call->points.device_rows || (call->clouds == 1 && !has_lengths && !has_offsets),
          "`points` has a count on the device, which needs 1 cloud, not %" PRId64
          ", and no `lengths` or `offsets`",
          call->clouds);
  REQUIRE(has_offsets || (call->clouds ? call->rows % call->clouds == 0 : call->rows == 0),
          "%" PRId64 " points do not make %" PRId64 " equal clouds", call->rows, call->clouds);
  return J3D_OK;
}

/* As far as the host can tell; the kernels check the rest. */
static j3d_status check_counts(const j3d_fps_call *call) {
  const int64_t most = call->offsets.data ? call->rows : cloud_size(call);
  REQUIRE(call->padding || call->sample_counts.data || call->sample_offsets.data || call->samples <= most,
          "%" PRId64 " samples were asked of %" PRId64 " points; ask for fewer, or for `padding`",
          call->samples, most);
  REQUIRE(call->start < most || !most, "`start` is %" PRId64 ", but a cloud has only %" PRId64 " points",
          call->start, most);
  return J3D_OK;
}

static j3d_status launch(const j3d_run *run) {
  _Static_assert(PAD_MINUS_ONE == J3D_FPS_PADDING_MINUS_ONE && PAD_FIRST_POINT == J3D_FPS_PADDING_FIRST_POINT,
                 "");
  const j3d_fps_call *call = run->call;
  TRY(check_options(call));
  if (is_idle(call))
    return J3D_OK;
  TRY(check_counts(call));
  const FpsArgs job = {.points = call->points.data,
                       .indices = call->indices.data,
                       .gathered = call->gathered.data,
                       .distances = call->head.workspace.data,
                       .device_rows = call->points.device_rows,
                       .lengths = call->lengths.data,
                       .offsets = call->offsets.data,
                       .sample_counts = call->sample_counts.data,
                       .sample_offsets = call->sample_offsets.data,
                       .starts = call->starts.data,
                       .fault = run->context->fault,
                       .point_stride = (int)tensor_stride(&call->points),
                       .index_stride = (int)tensor_stride(&call->indices),
                       .gathered_stride = (int)tensor_stride(&call->gathered),
                       .clouds = (int)call->clouds,
                       .rows = (int)call->rows,
                       .samples = (int)call->samples,
                       .start = (int)call->start,
                       .padding = (int)call->padding,
                       .wide_indices = call->index_dtype == J3D_I64,
                       .global_indices = (int)call->global_indices};
  if (takes_rounds(&run->variant->loaded->variant))
    return launch_rounds(run->context, run_modules(run), call, &job, run->stream);
  return launch_serial(run->context, run->variant->loaded, &job, run->stream);
}

/* ---- Choosing ---- */

static void choose(const j3d_context *context, const j3d_call *head, void *problem) {
  const j3d_fps_call *call = (const j3d_fps_call *)head;
  (void)context;
  ((j3d_fps_problem *)problem)->few_samples =
      are_few_samples(call->most_samples ? call->most_samples : call->samples);
}

static bool is_size_a_bound(const j3d_call *head) {
  const j3d_fps_call *call = (const j3d_fps_call *)head;
  return call->points.device_rows || call->lengths.data;
}

static int64_t clouds_in(const j3d_tuning_data *data) { return data->clouds ? data->clouds : 1; }

static j3d_status size_of_data(const void *problem, const j3d_tuning_data *data, int64_t *size) {
  const j3d_tensor *points = &data->points;
  const int64_t dims = ((const j3d_fps_problem *)problem)->dims;
  if (!points->rows)
    return FAIL(J3D_ERROR_UNSUPPORTED, "the data has no points");
  TRY(tensor_check("points", points, points->dtype == J3D_F64 ? J3D_F64 : J3D_F32, ANY_EXTENT, ANY_EXTENT));
  REQUIRE(data->clouds >= 0 && points->rows % clouds_in(data) == 0,
          "%" PRId64 " points do not make %" PRId64 " equal clouds", points->rows, data->clouds);
  if (points->cols < dims)
    return FAIL(J3D_ERROR_UNSUPPORTED, "the data's points have %" PRId64 " columns, not %" PRId64,
                points->cols, dims);
  *size = points->rows / clouds_in(data);
  return J3D_OK;
}

static j3d_status shape_sample(Trial *trial, const Sample *sample) {
  if (!sample->data)
    return J3D_OK;
  TRY(trial_set_integer(trial, "clouds", clouds_in(sample->data)));
  return trial_set_tensor(trial, "points", &sample->data->points);
}

j3d_hook fps_judge;

const Implementation fps_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(fps), launch, measure, .verify = fps_judge}, {0}},
    .list_requests = list_requests,
    .cluster_parameter = "BLOCKS",
    .is_exact = true,
    .choose = choose,
    .is_size_a_bound = is_size_a_bound,
    .size_of_data = size_of_data,
    .shape_sample = shape_sample,
};
