#include "ops/spconv/conv.h"
#include "ops/spconv/derived.h"

_Static_assert((int)J3D_RELU == ACTIVATION_RELU && (int)J3D_LEAKY_RELU == ACTIVATION_LEAKY_RELU &&
                   (int)J3D_SIGMOID == ACTIVATION_SIGMOID,
               "activations pass to the kernels as they are");

static Schedule schedule_of(const Request *request) {
  return same(request->name, "spconv/conv_resident")     ? TILE_A_WAVE
         : same(request->name, "spconv/conv_persistent") ? DRAWN_TILES
                                                         : TILE_A_BLOCK;
}

static bool is_direct(const Request *request) { return same(request->name, "spconv/conv_direct"); }

static bool has_partial_sums(const Layer *layer, int64_t groups) {
  return groups > 1 && !layer->unsorted && layer->dtype != J3D_F32;
}

/* The usual tile of the portable kernel would be mostly empty in a narrow group. */
static j3d_status request_unaligned(const Layer *layer, const Variant *variant, Request *request) {
  if (is_direct(&variant->request))
    return layer_request(layer, variant->request.name, false, request);
  TRY(layer_request(layer, "spconv/conv_portable", false, request));
  return layer->channel_groups > 1 && group_outputs(layer) <= 16
             ? params_add(&request->params, "TILE_COLS=16")
             : J3D_OK;
}

/* GROUPS sets the order and the launches. With none, as in any unsorted layer, rows are taken as they lie. */
j3d_status conv_list_requests(const Problem *problem, const Variant *variant, Request *requests, int *count) {
  Layer layer;
  const int64_t groups = params_number(&variant->request.params, "GROUPS");
  const int most_groups = is_direct(&variant->request)                    ? 0
                          : schedule_of(&variant->request) == TILE_A_WAVE ? 1
                                                                          : MAX_TAP_GROUPS;
  TRY(layer_from_problem(problem, &layer));
  REQUIRE(groups >= 0 && groups <= most_groups, "GROUPS is %lld, but must be from 0 to %d", (long long)groups,
          most_groups);
  if (groups > layer.window.taps)
    return FAIL(J3D_ERROR_UNSUPPORTED, "%d taps do not make %d groups", layer.window.taps, (int)groups);

  const Geometry geometry = geometry_for_tuning(&layer.window, false);
  TRY(layer_variant_request(&layer, variant, "GROUPS", &requests[CONV_OWN]));
  TRY(params_set_number(&requests[CONV_OWN].params, "PARTIAL_SUMS", has_partial_sums(&layer, groups)));
  TRY(request_unaligned(&layer, variant, &requests[CONV_UNALIGNED]));
  requests[CONV_UNALIGNED].is_spare = true;
  *count = CONV_MAP;
  return map_list_spares(&geometry, requests, count);
}

static ConvKernel bind_kernel(const Module *module, Schedule schedule) {
  const Params *params = &module->params;
  return (ConvKernel){.kernel = module->kernels,
                      .tile_rows = (int)params_number(params, "TILE_ROWS"),
                      .column_tiles =
                          schedule == TILE_A_WAVE ? 1 : (int)params_number(params, "COLUMN_TILES"),
                      .split = (int)max_i64(params_number(params, "SPLIT"), 1),
                      .schedule = schedule};
}

ConvKernels conv_bind(const Layer *layer, const LoadedVariant *loaded) {
  const Request *request = &loaded->variant.request;
  const int groups = layer->unsorted ? 0 : (int)params_number(&request->params, "GROUPS");
  return (ConvKernels){bind_kernel(loaded->modules[CONV_OWN], schedule_of(request)),
                       bind_kernel(loaded->modules[CONV_UNALIGNED], TILE_A_BLOCK), groups,
                       has_partial_sums(layer, groups)
                           ? layer->channel_groups * round_up(group_outputs(layer), PARTIAL_SUM_LINE) *
                                 (int64_t)sizeof(float)
                           : 0};
}

ConvKernels conv_without_workspace(ConvKernels kernels) {
  return kernels.partial_row_bytes ? (ConvKernels){kernels.aligned, kernels.unaligned, 1, 0} : kernels;
}

static bool all_aligned(const j3d_conv_call *args, int taps) {
  const int64_t in = args->input.cols, out = args->output.cols;
  return tensor_is_aligned(&args->input, in) && tensor_is_aligned(&args->weight, args->weight.cols / taps) &&
         tensor_is_aligned(&args->output, out) && tensor_is_aligned(&args->bias, out) &&
         tensor_is_aligned(&args->scale, out) && tensor_is_aligned(&args->residual, out) &&
         (uintptr_t)args->affine.data % 8 == 0;
}

static int64_t block_count(const j3d_context *context, const ConvKernel *kernel, int64_t rows) {
  enum { LEAST_WAVE_TILES = 4 }; /* to be worth a copy of the weight */
  const int64_t tiles = ceil_div(rows, kernel->tile_rows) * kernel->column_tiles;
  if (kernel->schedule == TILE_A_BLOCK)
    return tiles * kernel->split;
  return min_i64(kernel->schedule == TILE_A_WAVE ? ceil_div(tiles, LEAST_WAVE_TILES) : tiles,
                 context->device_info.multiprocessors);
}

/* Whether a layer runs after the map's build, and never beside another layer of which that holds. */
static bool is_in_line_with_build(const Map *map, j3d_stream stream, uint64_t capture) {
  const uintptr_t each_thread_its_own = 2; /* CU_STREAM_PER_THREAD */
  return map->is_serial ||
         (stream == map->stream && capture == map->capture && (uintptr_t)stream != each_thread_its_own);
}

j3d_status conv_launch(const ConvKernels *kernels, Map *map, int direction, const j3d_conv_call *args,
                       const GatherSource *duplicate_source, j3d_stream stream) {
  bool fits;
  TRY(launch_cluster_fits(map->context, kernels->aligned.kernel, kernels->aligned.split, stream, &fits));
  const ConvKernel *kernel =
      fits && all_aligned(args, map->window.taps) ? &kernels->aligned : &kernels->unaligned;
  Table *table = &map->tables[direction];
  uint64_t capture;
  TRY(context_capture_id(map->context, stream, &capture));
  const bool is_in_line = is_in_line_with_build(map, stream, capture);
  TRY(derive_table(map, direction, kernels->groups, stream));
  const uint64_t writes = map->context->map_writes;
  const int64_t stride =
      args->input.rows > 1 ? tensor_stride_bytes(&args->input) : 0; /* a lone row's may be odd */

  ConvArgs conv = {.source = {args->input.data, table->links, (int)stride},
                   .duplicate_source = duplicate_source ? *duplicate_source : (GatherSource){0},
                   .weight = args->weight.data,
                   .scale = args->scale.data,
                   .bias = args->bias.data,
                   .residual = args->residual.data,
                   .affine = args->affine.data,
                   .output = args->output.data,
                   .partial_sums = args->head.workspace.data,
                   .residual_stride = (int)tensor_stride_bytes(&args->residual),
                   .output_stride = (int)tensor_stride_bytes(&args->output),
                   .activation = (int)args->activation,
                   .slope = (float)args->slope,
                   .order = table->orders[kernels->groups],
                   .map = map_view(map),
                   .fault = map->context->fault,
                   .direction = direction,
                   .groups = kernels->groups,
                   .is_map_settled = is_in_line && table->settled_at[kernels->groups] == writes,
                   .rows = table->is_counted_on_device ? -1 : table->rows};
  /* Layers that cannot share the counters deal their tiles out evenly, which gives the same bits. */
  const bool has_counters = is_in_line && kernel->schedule == DRAWN_TILES;
  conv.counters = has_counters ? map->state->counters : NULL;
  const Launch launch = {.kernel = kernel->kernel,
                         .blocks = block_count(map->context, kernel, table->rows),
                         .args = &conv,
                         .args_bytes = sizeof conv,
                         .cluster = kernel->split > 1 ? kernel->split : 0,
                         .overlap = true};
  const bool joins_launches = has_counters && kernels->partial_row_bytes; /* see tile_source.cuh */
  const int64_t launches = joins_launches ? 1 : max_i64(kernels->groups, 1);
  /* Later launches draw without waiting, so they must follow their own first, which does wait, and not
   * another layer's joined launch, which uses the same counters. */
  const bool stays_together = has_counters && kernels->groups > 1;
  j3d_status status = J3D_OK;
  if (stays_together)
    pthread_mutex_lock(&map->context->launches_lock);
  for (; status == J3D_OK && conv.launch < launches; conv.launch++)
    status = launch_with(map->context, &launch, stream);
  if (stays_together)
    pthread_mutex_unlock(&map->context->launches_lock);
  if (status == J3D_OK && is_in_line && capture == map->capture && launch.blocks && !conv.is_map_settled)
    table->settled_at[kernels->groups] = writes;
  return status;
}
