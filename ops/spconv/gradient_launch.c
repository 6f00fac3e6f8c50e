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
  requests[GRADIENT_UNALIGNED].is_spare = true;
  *count = GRADIENT_MAP;
  return map_list_spares(&geometry, requests, count);
}

/* Blocks that start beside the kernel before crowd onto the first multiprocessors to come free, unless their
 * shared memory leaves room for no more than `blocks` on each. */
static WeightKernel bind_kernel(const j3d_context *context, const Layer *layer, const Module *module,
                                int64_t blocks) {
  const int64_t tiles = params_number(&module->params, "JOB_BLOCKS"),
                all_blocks = blocks * context->device_info.multiprocessors;
  return (WeightKernel){.kernel = module->kernels,
                        .padded_out = (int)params_number(&module->params, "PADDED_OUT"),
                        .padded_in = (int)params_number(&module->params, "PADDED_IN"),
                        .tiles = (int)tiles,
                        .jobs = (int)max_i64(all_blocks / tiles, 2L * layer->window.taps),
                        .starts_early =
                            (blocks + 1) * module->kernels->shared_bytes > context->target.shared_bytes};
}

GradientKernels gradient_bind(const j3d_context *context, const Layer *layer, const LoadedVariant *loaded) {
  enum { PLAIN_BLOCKS = 4 };
  const int64_t blocks = params_number(&loaded->variant.request.params, "BLOCKS");
  return (GradientKernels){.layer = *layer,
                           .aligned = bind_kernel(context, layer, loaded->modules[GRADIENT_OWN], blocks),
                           .unaligned =
                               bind_kernel(context, layer, loaded->modules[GRADIENT_UNALIGNED], PLAIN_BLOCKS),
                           .sums = loaded->modules[GRADIENT_SUMS],
                           .bias_jobs = PLAIN_BLOCKS * context->device_info.multiprocessors};
}

/* The input gradient's operands and the weight gradient's partial sums take turns with the last part. */
static size_t lay_out(void *workspace, const GradientKernels *kernels, const WeightKernel *kernel,
                      int64_t outputs, int64_t partial_row_bytes, PreparingArgs *args, void **partial_sums) {
  const Layer *layer = &kernels->layer;
  const size_t row_bytes = layer->out_channels * j3d_dtype_bytes(layer->dtype);
  Arena weights = {workspace, 0};
  args->sums.first_jobs = arena_take(&weights, layer->window.taps + 1, sizeof(int));
  args->sums.bias_partials =
      arena_take(&weights, kernels->bias_jobs * round_up(layer->out_channels, 8), sizeof(float));
  Arena inputs = weights;
  args->sums.partials =
      arena_take(&weights, (int64_t)kernel->jobs * kernel->padded_out * kernel->padded_in, sizeof(float));
  args->adjoint.transposed =
      arena_take(&inputs, (int64_t)group_inputs(layer) * layer->window.taps, row_bytes);
  args->adjoint.merged = arena_take(&inputs, outputs + outputs / 2, row_bytes);
  *partial_sums = arena_take(&inputs, outputs, partial_row_bytes);
  return max_i64((int64_t)weights.used, (int64_t)inputs.used);
}

size_t gradient_workspace_bytes(const GradientKernels *kernels, int64_t outputs, int64_t partial_row_bytes) {
  PreparingArgs args;
  void *sums;
  return max_i64(
      (int64_t)lay_out(NULL, kernels, &kernels->aligned, outputs, partial_row_bytes, &args, &sums),
      (int64_t)lay_out(NULL, kernels, &kernels->unaligned, outputs, partial_row_bytes, &args, &sums));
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

static AdjointArgs adjoint_args(const Layer *layer, const Map *map, const j3d_conv_backward_call *call) {
  return (AdjointArgs){.widths = widths_of(layer),
                       .weight = call->weight.data,
                       .mirrors_taps = map->kind == J3D_SUBMANIFOLD,
                       .map = map_view(map),
                       .duplicate_table = map->tables[REVERSE].links,
                       .next_duplicate = map->next_duplicate,
                       .grad_output = call->grad_output.data,
                       .grad_output_stride = (int)tensor_stride_bytes(&call->grad_output),
                       .centre = window_centre(&layer->window)};
}

static int64_t adjoint_blocks(const GradientKernels *kernels, const Map *map, int64_t outputs) {
  const Layer *layer = &kernels->layer;
  const int64_t taps = layer->window.taps, merged = map->kind == J3D_SUBMANIFOLD ? outputs : 0,
                moved = layer->channel_groups > 1 ? taps * group_inputs(layer) : 0,
                squares = moved ? 0
                                : taps * ceil_div(layer->in_channels, TRANSPOSE_SIDE) *
                                      ceil_div(layer->out_channels, TRANSPOSE_SIDE);
  return max_i64(squares, blocks_to_fill(map->context, kernels->sums, SUMS_PREPARE,
                                         max_i64(merged, moved) * layer->out_channels));
}

static j3d_status convolve_adjoint(const Layer *layer, const ConvKernels *adjoint, Map *map, int direction,
                                   const j3d_conv_backward_call *call, const AdjointArgs *operands,
                                   void *partial_sums, j3d_stream stream) {
  const j3d_conv_call conv = {.input = call->grad_output,
                              .weight = {operands->transposed, layer->dtype, layer->in_channels,
                                         (int64_t)layer->window.taps * group_outputs(layer), 0, NULL},
                              .output = call->grad_input,
                              .head.workspace.data = partial_sums};
  const GatherSource merged = {operands->merged, operands->duplicate_table,
                               (int)(layer->out_channels * j3d_dtype_bytes(layer->dtype))};
  return conv_launch(adjoint, map, adjoint_direction(map, direction), &conv,
                     map->kind == J3D_SUBMANIFOLD ? &merged : NULL, stream);
}

static WeightGradientArgs weight_gradient_args(const GradientKernels *kernels, const WeightKernel *kernel,
                                               const Map *map, int direction,
                                               const j3d_conv_backward_call *call) {
  enum { LEAST_BIAS_ROWS = 64 };
  const int64_t biased_rows = call->grad_bias.data ? call->grad_output.rows : 0;
  return (WeightGradientArgs){
      .map = map_view(map),
      .input = call->input.data,
      .grad_output = call->grad_output.data,
      .input_stride = (int)tensor_stride_bytes(&call->input),
      .grad_output_stride = (int)tensor_stride_bytes(&call->grad_output),
      .input_rows = map->pair_rows[!direction],
      .output_rows = map->pair_rows[direction],
      .pair_counts = map->pair_counts,
      .pitch = map->pair_pitch,
      .follows_input_gradient = call->grad_input.data && call->grad_input.rows,
      .jobs = kernel->jobs,
      .padded_out = kernel->padded_out,
      .padded_in = kernel->padded_in,
      .direction = direction,
      .is_aligned = tensor_is_aligned(&call->grad_output, kernels->layer.out_channels),
      .bias_jobs = (int)min_i64(kernels->bias_jobs, ceil_div(biased_rows, LEAST_BIAS_ROWS)),
      .grad_weight = call->grad_weight.data,
      .grad_bias = call->grad_bias.data,
      .weight_is_f32 = call->grad_weight.dtype == J3D_F32,
      .bias_is_f32 = call->grad_bias.dtype == J3D_F32,
      .widths = widths_of(&kernels->layer),
      .fault = map->context->fault};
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

j3d_status gradients_launch(const GradientKernels *kernels, const ConvKernels *adjoint, Map *map,
                            int direction, const j3d_conv_backward_call *call, j3d_stream stream) {
  const Layer *layer = &kernels->layer;
  const bool has_input = tensor_is_given(&call->grad_input), has_weight = call->grad_weight.data;
  const WeightKernel *kernel = tensor_is_aligned(&call->grad_output, layer->out_channels) &&
                                       tensor_is_aligned(&call->input, layer->in_channels)
                                   ? &kernels->aligned
                                   : &kernels->unaligned;
  if (has_input && map->kind == J3D_SUBMANIFOLD)
    TRY(derive_table(map, REVERSE, 0, stream));
  if (has_weight)
    TRY(derive_pairs(map, stream));
  PreparingArgs args = {weight_gradient_args(kernels, kernel, map, direction, call),
                        adjoint_args(layer, map, call)};
  void *partial_sums;
  lay_out(call->head.workspace.data, kernels, kernel, call->grad_output.rows, adjoint->partial_row_bytes,
          &args, &partial_sums);
  if (!has_input)
    args.adjoint = (AdjointArgs){0};
  const int64_t preparing = max_i64(has_input ? adjoint_blocks(kernels, map, call->grad_output.rows) : 0,
                                    args.sums.bias_jobs),
                finishing = share_out_finishing(kernels, &args.sums);

  TRY(LAUNCH_CHAINED(map->context, kernels->sums, SUMS_PREPARE, preparing + 1, args, stream));
  if (has_input)
    TRY(convolve_adjoint(layer, adjoint, map, direction, call, &args.adjoint, partial_sums, stream));
  const Launch products = {.kernel = kernel->kernel,
                           .blocks = (int64_t)kernel->jobs * kernel->tiles,
                           .args = &args.sums,
                           .args_bytes = sizeof args.sums,
                           .overlap = kernel->starts_early};
  if (has_weight)
    TRY(launch_with(map->context, &products, stream));
  return LAUNCH_CHAINED(map->context, kernels->sums, SUMS_FINISH, finishing, args.sums, stream);
}
