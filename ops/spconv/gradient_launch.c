#include "ops/spconv/derived.h"
#include "ops/spconv/gradient.h"
#include "templates/spconv/gradient.h"

/* The usual tile of the portable kernel would be mostly empty in a narrow group. */
static j3d_status request_unaligned(const Layer *layer, const Variant *variant, Request *request) {
  if (same(variant->request.name, "spconv/wgrad_direct"))
    return layer_request(layer, variant->request.name, false, request);
  TRY(layer_request(layer, "spconv/wgrad_portable", false, request));
  return layer->channel_groups > 1 && group_outputs(layer) <= 32
             ? params_add(&request->params, "TILE_OUT=16 TILE_IN=16 SIDE=2")
             : J3D_OK;
}

/* BLOCKS is how many of the weight gradient's blocks to launch for each multiprocessor. */
j3d_status gradient_list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                  int *count) {
  enum { MAX_BLOCKS = 32 };
  Layer layer;
  const int64_t blocks = params_number(&variant->request.params, "BLOCKS");
  REQUIRE(blocks >= 1 && blocks <= MAX_BLOCKS, "BLOCKS is %lld, but must be from 1 to %d", (long long)blocks,
          MAX_BLOCKS);
  TRY(layer_from_problem(problem, &layer));
  TRY(layer_variant_request(&layer, variant, "BLOCKS", &requests[GRADIENT_OWN]));

  const Geometry geometry = geometry_for_tuning(&layer.window, true);
  layer.tf32 = false;
  TRY(request_unaligned(&layer, variant, &requests[GRADIENT_UNALIGNED]));
  TRY(layer_request_for_any_width(&layer, "spconv/wgrad_sums", &requests[GRADIENT_SUMS]));
  TRY(layer_request_for_any_width(&layer, "spconv/adjoint", &requests[GRADIENT_ADJOINT]));
  requests[GRADIENT_UNALIGNED].is_spare = true;
  *count = GRADIENT_MAP;
  return map_list_spares(&geometry, requests, count);
}

static WeightKernel bind_kernel(const Layer *layer, const Module *module, int64_t blocks) {
  const int64_t tiles = params_number(&module->params, "JOB_BLOCKS");
  return (WeightKernel){.kernel = module->kernels,
                        .padded_out = (int)params_number(&module->params, "PADDED_OUT"),
                        .padded_in = (int)params_number(&module->params, "PADDED_IN"),
                        .tiles = (int)tiles,
                        .jobs = (int)max_i64(blocks / tiles, 2L * layer->window.taps)};
}

GradientKernels gradient_bind(const j3d_context *context, const Layer *layer, const LoadedVariant *loaded) {
  enum { PLAIN_BLOCKS = 4 };
  const int64_t multiprocessors = context->device_info.multiprocessors,
                blocks = params_number(&loaded->variant.request.params, "BLOCKS");
  return (GradientKernels){
      .layer = *layer,
      .aligned = bind_kernel(layer, loaded->modules[GRADIENT_OWN], blocks * multiprocessors),
      .unaligned = bind_kernel(layer, loaded->modules[GRADIENT_UNALIGNED], PLAIN_BLOCKS * multiprocessors),
      .sums = loaded->modules[GRADIENT_SUMS],
      .adjoint = loaded->modules[GRADIENT_ADJOINT],
      .bias_jobs = (int)(PLAIN_BLOCKS * multiprocessors)};
}

static size_t lay_out_adjoint(void *workspace, const Layer *layer, int64_t outputs, int64_t partial_row_bytes,
                              AdjointArgs *args, void **partial_sums) {
  const size_t row_bytes = layer->out_channels * j3d_dtype_bytes(layer->dtype);
  Arena arena = {workspace, 0};
  args->transposed = arena_take(&arena, (int64_t)group_inputs(layer) * layer->window.taps, row_bytes);
  args->merged = arena_take(&arena, outputs + outputs / 2, row_bytes);
  *partial_sums = arena_take(&arena, outputs, partial_row_bytes);
  return arena.used;
}

static size_t lay_out_sums(void *workspace, const GradientKernels *kernels, const WeightKernel *kernel,
                           WeightGradientArgs *args) {
  Arena arena = {workspace, 0};
  args->first_jobs = arena_take(&arena, kernels->layer.window.taps + 1, sizeof(int));
  args->bias_partials =
      arena_take(&arena, kernels->bias_jobs * round_up(kernels->layer.out_channels, 8), sizeof(float));
  args->partials =
      arena_take(&arena, (int64_t)kernel->jobs * kernel->padded_out * kernel->padded_in, sizeof(float));
  return arena.used;
}

size_t gradient_workspace_bytes(const GradientKernels *kernels, int64_t outputs, int64_t partial_row_bytes) {
  const size_t adjoint = lay_out_adjoint(NULL, &kernels->layer, outputs, partial_row_bytes, &(AdjointArgs){0},
                                         &(void *){NULL}),
               aligned = lay_out_sums(NULL, kernels, &kernels->aligned, &(WeightGradientArgs){0}),
               unaligned = lay_out_sums(NULL, kernels, &kernels->unaligned, &(WeightGradientArgs){0});
  return max_i64((int64_t)adjoint, max_i64((int64_t)aligned, (int64_t)unaligned));
}

/* A submanifold map's forward table serves both ways, with the taps mirrored. */
static int adjoint_direction(const Map *map, int direction) {
  return map->kind == J3D_SUBMANIFOLD || direction == REVERSE ? FORWARD : REVERSE;
}

j3d_status input_gradient_prepare(const ConvKernels *adjoint, Map *map, int direction, j3d_stream stream) {
  if (map->kind == J3D_SUBMANIFOLD)
    TRY(derive_table(map, REVERSE, 0, stream));
  return derive_table(map, adjoint_direction(map, direction), adjoint->groups, stream);
}

static Widths widths_of(const Layer *layer) {
  return (Widths){group_inputs(layer), group_outputs(layer), layer->out_channels};
}

static int64_t transposing_blocks(const j3d_context *context, const GradientKernels *kernels) {
  const Layer *layer = &kernels->layer;
  const int64_t taps = layer->window.taps;
  return layer->channel_groups > 1
             ? blocks_to_fill(context, kernels->adjoint, 0, taps * group_inputs(layer) * layer->out_channels)
             : taps * ceil_div(layer->in_channels, TRANSPOSE_SIDE) *
                   ceil_div(layer->out_channels, TRANSPOSE_SIDE);
}

j3d_status input_gradient_launch(const GradientKernels *kernels, const ConvKernels *adjoint, Map *map,
                                 int direction, const j3d_conv_backward_call *args, j3d_stream stream) {
  const Layer *layer = &kernels->layer;
  const bool is_submanifold = map->kind == J3D_SUBMANIFOLD;
  if (is_submanifold)
    TRY(derive_table(map, REVERSE, 0, stream));
  AdjointArgs operands = {.widths = widths_of(layer),
                          .weight = args->weight.data,
                          .mirrors_taps = is_submanifold,
                          .map = map_view(map),
                          .duplicate_table = map->tables[REVERSE].links,
                          .next_duplicate = map->next_duplicate,
                          .grad_output = args->grad_output.data,
                          .grad_output_stride = (int)tensor_stride_bytes(&args->grad_output),
                          .centre = window_centre(&layer->window)};
  void *partial_sums;
  lay_out_adjoint(args->head.workspace.data, layer, args->grad_output.rows, adjoint->partial_row_bytes,
                  &operands, &partial_sums);
  const int64_t merging = is_submanifold ? blocks_to_fill(map->context, kernels->adjoint, 0,
                                                          args->grad_output.rows * layer->out_channels)
                                         : 0;
  TRY(LAUNCH_CHAINED(map->context, kernels->adjoint, 0,
                     max_i64(transposing_blocks(map->context, kernels), merging), operands, stream));

  const j3d_conv_call conv = {.input = args->grad_output,
                              .weight = {operands.transposed, layer->dtype, layer->in_channels,
                                         (int64_t)layer->window.taps * group_outputs(layer), 0, NULL},
                              .output = args->grad_input,
                              .head.workspace.data = partial_sums};
  const GatherSource merged = {operands.merged, operands.duplicate_table,
                               (int)(layer->out_channels * j3d_dtype_bytes(layer->dtype))};
  return conv_launch(adjoint, map, adjoint_direction(map, direction), &conv, is_submanifold ? &merged : NULL,
                     stream);
}

/* Returns the blocks. Smaller weights make for more jobs, so more threads share a sum. */
static int64_t share_out_finishing(const GradientKernels *kernels, WeightGradientArgs *args) {
  const int64_t in = args->widths.in, out = args->widths.all_out;
  args->log_weight_slices = in * out >= 65536 ? 0 : in * out >= 4096 ? 2 : 4;
  args->tap_blocks =
      (int)blocks_for(kernels->sums, SUMS_FINISH, out * ceil_div(in, 4) << args->log_weight_slices);
  args->bias_blocks =
      (int)blocks_for(kernels->sums, SUMS_FINISH, args->grad_bias ? ceil_div(out, 4) << LOG_BIAS_SLICES : 0);
  return args->bias_blocks + (args->grad_weight ? (int64_t)kernels->layer.window.taps * args->tap_blocks : 0);
}

j3d_status parameter_gradients_launch(const GradientKernels *kernels, Map *map, int direction,
                                      const j3d_conv_backward_call *args, j3d_stream stream) {
  enum { LEAST_BIAS_ROWS = 64 };
  j3d_context *context = map->context;
  const bool gradients_aligned = tensor_is_aligned(&args->grad_output, kernels->layer.out_channels);
  const WeightKernel *kernel =
      gradients_aligned && tensor_is_aligned(&args->input, kernels->layer.in_channels) ? &kernels->aligned
                                                                                       : &kernels->unaligned;
  if (args->grad_weight.data)
    TRY(derive_pairs(map, stream));
  WeightGradientArgs sums = {.map = map_view(map),
                             .input = args->input.data,
                             .grad_output = args->grad_output.data,
                             .input_stride = (int)tensor_stride_bytes(&args->input),
                             .grad_output_stride = (int)tensor_stride_bytes(&args->grad_output),
                             .input_rows = map->pair_rows[!direction],
                             .output_rows = map->pair_rows[direction],
                             .pair_counts = map->pair_counts,
                             .pitch = map->pair_pitch,
                             .jobs = kernel->jobs,
                             .padded_out = kernel->padded_out,
                             .padded_in = kernel->padded_in,
                             .direction = direction,
                             .is_aligned = gradients_aligned,
                             .grad_weight = args->grad_weight.data,
                             .grad_bias = args->grad_bias.data,
                             .weight_is_f32 = args->grad_weight.dtype == J3D_F32,
                             .bias_is_f32 = args->grad_bias.dtype == J3D_F32,
                             .widths = widths_of(&kernels->layer),
                             .fault = context->fault};
  if (sums.grad_bias)
    sums.bias_jobs = (int)min_i64(kernels->bias_jobs, ceil_div(args->grad_output.rows, LEAST_BIAS_ROWS));
  lay_out_sums(args->head.workspace.data, kernels, kernel, &sums);
  const int64_t finishing = share_out_finishing(kernels, &sums);

  TRY(LAUNCH_CHAINED(context, kernels->sums, SUMS_PREPARE, 1 + sums.bias_jobs, sums, stream));
  const Launch products = {.kernel = kernel->kernel,
                           .blocks = sums.grad_weight ? (int64_t)kernel->jobs * kernel->tiles : 0,
                           .args = &sums,
                           .args_bytes = sizeof sums,
                           .overlap = true};
  TRY(launch_with(context, &products, stream));
  return LAUNCH_CHAINED(context, kernels->sums, SUMS_FINISH, finishing, sums, stream);
}
