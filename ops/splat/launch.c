/* The rasterizer's launches, stage by stage. */
#include "ops/splat/splat.h"
#include "templates/splat/camera.h"

typedef struct {
  const j3d_run *run;
  SplatBackwardArgs args; /* the forward stages use its first member alone */
  int64_t sum_count;
} Call;

typedef j3d_status (*Stage)(const Call *call);

static const Module *module_of(const Call *call, SplatPart part) { return splat_module(call->run, part); }

static j3d_status launch(const Call *call, SplatPart part, int kernel, int64_t blocks) {
  j3d_context *context = call->run->context;
  const Module *module = module_of(call, part);
  return part >= BLEND
             ? LAUNCH_CHAINED(context, module, kernel, blocks, call->args.forward, call->run->stream)
             : LAUNCH_CHAINED(context, module, kernel, blocks, call->args, call->run->stream);
}

static int64_t bin_count(const Call *call) {
  const SplatArgs *args = &call->args.forward;
  return (int64_t)args->cameras * args->bin_rows * args->bin_columns;
}

static j3d_status launch_on_splats(const Call *call, SplatPart part, int kernel) {
  const SplatArgs *args = &call->args.forward;
  return launch(call, part, kernel,
                args->cameras * blocks_for(module_of(call, part), kernel, args->gaussians)
                    << args->log_sharers);
}

/* A few Gaussians that fill the screen would leave all their pairs to a few blocks. */
static int log_sharers(const Call *call) {
  enum { LEAST_BINS = 4 };
  const SplatArgs *args = &call->args.forward;
  const Module *module = module_of(call, PROJECT);
  const j3d_context *context = call->run->context;
  const int64_t blocks = args->cameras * blocks_for(module, SPLAT_PROJECT, max_i64(args->gaussians, 1)),
                fitting = context->target.shared_bytes / module->kernels[SPLAT_PROJECT].shared_bytes,
                room = min_i64(blocks_to_fill(context, module, SPLAT_PROJECT, INT64_MAX),
                               fitting * context->device_info.multiprocessors);
  return (int)ceil_log2(min_i64(room / blocks, args->bin_rows * args->bin_columns / LEAST_BINS) / 2 + 1);
}

static j3d_status launch_on_patches(const Call *call, SplatPart part, int kernel, int64_t bins) {
  const j3d_splat_problem *problem = call->run->problem;
  const Module *module = module_of(call, part);
  const Params *shape = &module->params;
  const bool is_whole = part != BLEND && problem->absolute_gradient;
  const int64_t slices = is_whole ? 1 : ceil_div(splat_colours(problem), SPLAT_SLICE_COLOURS);
  const int64_t lanes =
      params_number(shape, "BIN_WIDTH") * params_number(shape, "BIN_HEIGHT") / params_number(shape, "PIXELS");
  return launch(call, part, kernel, blocks_for(module, kernel, bins * slices * lanes));
}

static j3d_status project(const Call *call) {
  const int64_t vectors = bin_count(call) * (int64_t)sizeof(SplatList) / 16;
  TRY(launch(call, PROJECT, SPLAT_CLEAR,
             blocks_to_fill(call->run->context, module_of(call, PROJECT), SPLAT_CLEAR, vectors)));
  return launch_on_splats(call, PROJECT, SPLAT_PROJECT);
}

static j3d_status bin(const Call *call) {
  const int64_t blocks = blocks_for(module_of(call, BINS), SPLAT_RANK_BINS, bin_count(call));
  TRY(launch(call, BINS, SPLAT_RANK_BINS, blocks));
  return launch(call, BINS, SPLAT_ORDER_BINS, blocks);
}

static j3d_status sort(const Call *call) {
  /* Its registers leave room for half as many threads as most kernels'. */
  const int64_t blocks =
      ceil_div(blocks_to_fill(call->run->context, module_of(call, SORT_LONG), 0, INT64_MAX), 2);
  TRY(launch(call, SORT, 0, bin_count(call)));
  return launch(call, SORT_LONG, 0, call->args.forward.segment_capacity ? blocks : 0);
}

static j3d_status blend(const Call *call) {
  const SplatArgs *args = &call->args.forward;
  const int64_t blocks = blocks_to_fill(call->run->context, module_of(call, BLEND), SPLAT_BLEND_SEGMENTS,
                                        (int64_t)args->segment_capacity * args->bin_pixels);
  TRY(launch(call, BLEND, SPLAT_BLEND_SEGMENTS, args->segment_capacity ? blocks : 0));
  return launch_on_patches(call, BLEND, SPLAT_BLEND, bin_count(call));
}

static j3d_status blend_backward(const Call *call) {
  const float least_gentle_low_pass = 0.02f; /* which keeps the slope of p under 6 a pixel */
  const int kernel =
      call->args.forward.low_pass < least_gentle_low_pass ? SPLAT_BLEND_STEEP : SPLAT_BLEND_BACKWARD;
  const int64_t walks = call->args.forward.segment_capacity + bin_count(call);
  const SplatState *state = &call->args.forward.state;
  const size_t sum_bytes = (size_t)((char *)state->pose_sums - (char *)state->sums);
  TRY(j3d_fill(call->run->context, state->sums, 0, sum_bytes, call->run->stream));
  TRY(launch_on_patches(call, BLEND_BACKWARD, kernel, walks));
  if (!adds_integers(call->run->problem))
    return J3D_OK;
  TRY(launch_on_patches(call, ADD_INTEGERS, kernel, walks));
  return launch(call, ADD_INTEGERS, SPLAT_FINISH_SUMS,
                blocks_for(module_of(call, ADD_INTEGERS), SPLAT_FINISH_SUMS, call->sum_count));
}

static j3d_status project_backward(const Call *call) {
  const SplatArgs *args = &call->args.forward;
  TRY(launch(call, PROJECT_BACKWARD, SPLAT_PROJECT_BACKWARD,
             args->cameras / args->scene_cameras *
                 blocks_for(module_of(call, PROJECT_BACKWARD), SPLAT_PROJECT_BACKWARD, args->gaussians)));
  return launch(call, PROJECT_BACKWARD, SPLAT_SUM_POSES,
                call->args.gradients.cameras.data ? args->cameras : 0);
}

/* ---- Running stages, with or without a stopwatch ---- */

enum { MAX_STAGES = 4 };

typedef struct {
  Stage run;
  double *microseconds;
} TimedStage;

static j3d_status run_between_events(const Call *call, const TimedStage *stages, int count,
                                     j3d_event *events) {
  j3d_context *context = call->run->context;
  uint64_t capture;
  TRY(context_capture_id(context, call->run->stream, &capture));
  REQUIRE(!capture, "a call with `timings` waits, so it cannot be captured");
  for (int i = 0; i <= count; i++)
    TRY(j3d_event_create(context, &events[i]));
  TRY(j3d_event_record(context, events[0], call->run->stream));
  for (int i = 0; i < count; i++) {
    TRY(stages[i].run(call));
    TRY(j3d_event_record(context, events[i + 1], call->run->stream));
  }
  for (int i = 0; i < count; i++)
    TRY(j3d_event_elapsed(context, events[i], events[i + 1], stages[i].microseconds));
  return J3D_OK;
}

static j3d_status run_stages(const Call *call, const TimedStage *stages, int count) {
  if (!run_extra(call->run)) {
    for (int i = 0; i < count; i++)
      TRY(stages[i].run(call));
    return J3D_OK;
  }
  j3d_event events[MAX_STAGES + 1] = {0};
  const j3d_status status = run_between_events(call, stages, count, events);
  for (int i = 0; i <= count; i++)
    j3d_event_destroy(call->run->context, events[i]);
  return status;
}

j3d_status splat_launch_forward(const j3d_run *run) {
  Call call = {run, {.forward = splat_forward_args(run, run->call)}, 0};
  SplatArgs *args = &call.args.forward;
  args->log_sharers = log_sharers(&call);
  args->is_overflow_a_fault =
      !run->is_counted && (!args->reported_count || ((const j3d_splat_call *)run->call)->strict);
  if (!args->reported_count)
    args->reported_count = (long long *)run_mailbox(run);
  j3d_splat_timings unused, *times = run_extra(run) ? run_extra(run) : &unused;
  const TimedStage stages[] = {{project, &times->project_us},
                               {bin, &times->bin_us},
                               {sort, &times->sort_us},
                               {blend, &times->blend_us}};
  return run_stages(&call, stages, COUNT_OF(stages));
}

j3d_status splat_launch_backward(const j3d_run *run) {
  const j3d_tensor *padded = &((const j3d_splat_backward_call *)run->call)->grad_padded_means2d;
  TRY(j3d_fill(run->context, padded->data, 0, padded->rows * padded->cols * sizeof(float), run->stream));
  const Call call = {run, splat_backward_args(run), splat_sum_count(run, run->call)};
  j3d_splat_timings unused, *times = run_extra(run) ? run_extra(run) : &unused;
  const TimedStage stages[] = {{blend_backward, &times->blend_backward_us},
                               {project_backward, &times->project_backward_us}};
  return run_stages(&call, stages, COUNT_OF(stages));
}

j3d_status splat_launch_marking(const j3d_run *run) {
  const j3d_splat_visible_call *marks = run->call;
  const j3d_splat_call scene = {.gaussians = marks->gaussians,
                                .views = marks->views,
                                .means = marks->means,
                                .cameras = marks->cameras,
                                .near_plane = marks->near_plane,
                                .far_plane = marks->far_plane};
  Call call = {run, {.forward = splat_view_args(run, &scene)}, 0};
  call.args.forward.visible = marks->visible.data;
  return launch_on_splats(&call, PROJECT, SPLAT_MARK_VISIBLE);
}

static SplatMatrix matrix_of(const j3d_tensor *tensor, bool is_transposed) {
  const int stride = (int)tensor_stride(tensor);
  return (SplatMatrix){tensor->data, is_transposed ? 1 : stride, is_transposed ? stride : 1};
}

j3d_status splat_launch_packing(const j3d_run *run) {
  const j3d_splat_camera_call *call = run->call;
  const SplatCameraArgs args = {
      .view = matrix_of(&call->view, call->view_is_transposed),
      .projection = matrix_of(&call->projection, call->projection_is_transposed),
      .position = matrix_of(&call->position, true),
      .camera = call->camera.data,
      .misfit = call->misfit.data,
      .is_strict = (int)call->strict,
      .half_size = {(float)call->width / 2, (float)call->height / 2},
      .tangents = {(float)call->tan_half_fov.at[0], (float)call->tan_half_fov.at[1]}};
  return LAUNCH_CHAINED(run->context, splat_module(run, CAMERA), SPLAT_PACK_CAMERA, 1, args, run->stream);
}

j3d_status splat_launch_pinholes(const j3d_run *run) {
  const j3d_splat_pinholes_call *call = run->call;
  const Module *module = splat_module(run, CAMERA);
  const SplatPinholeArgs args = {call->viewmats.data, call->intrinsics.data, call->cameras.data,
                                 (int)call->views};
  return LAUNCH_CHAINED(run->context, module, SPLAT_PACK_PINHOLES,
                        blocks_for(module, SPLAT_PACK_PINHOLES, call->views), args, run->stream);
}

j3d_status splat_launch_describing(const j3d_run *run) {
  const j3d_splat_describe_call *call = run->call;
  const Module *module = splat_module(run, DESCRIBE);
  const SplatDescribeArgs args = splat_describe_args(run);
  return LAUNCH_CHAINED(run->context, module, 0, blocks_for(module, 0, call->views * call->gaussians), args,
                        run->stream);
}

j3d_status splat_launch_spreading(const j3d_run *run) {
  const Module *module = splat_module(run, PROJECT_BACKWARD);
  const SplatSpreadArgs args = splat_spread_args(run);
  return LAUNCH_CHAINED(run->context, module, SPLAT_SPREAD_HARMONICS,
                        blocks_for(module, SPLAT_SPREAD_HARMONICS, args.forward.gaussians), args,
                        run->stream);
}
