/* Batch normalisation. */
#include "templates/rows/batch_norm.h"

#include <inttypes.h>

#include <jit3d/ops/batch_norm.h>

#include "ops/core/binding.h"

enum { BLOCKS_PER_MULTIPROCESSOR = 4, LEAST_ROWS_A_THREAD = 4 };

/* For any rows, and then for those in chunks. */
static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  for (*count = 0; *count < 2; ++*count) {
    requests[*count] = (Request){.name = "rows/batch_norm", .is_spare = !*count};
    TRY(problem_add_parameters(problem, &requests[*count]));
    TRY(params_set_number(&requests[*count].params, "CHUNKED", *count));
  }
  return J3D_OK;
}

/* Each operator begins with the layer's extents. */
static size_t lay_out(const j3d_run *run, void *workspace, NormArgs *args) {
  const int64_t channels = ((const j3d_batch_norm_call *)run->call)->channels;
  const int64_t most_blocks = (int64_t)run->context->device_info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
  const int64_t widest_stripe = NORM_MOST_ACROSS * 8L;
  Arena arena = {workspace, 0};
  args->tallies = arena_take(&arena, max_i64(most_blocks * min_i64(channels, widest_stripe), channels),
                             sizeof(NormTally));
  args->mean_grads = arena_take(&arena, 2 * channels, sizeof(float));
  return arena.used;
}

static j3d_status measure(const j3d_run *run) {
  ((j3d_call *)run->call)->workspace.bytes = lay_out(run, NULL, &(NormArgs){0});
  return J3D_OK;
}

static j3d_status measure_unless_fixed(const j3d_run *run) {
  j3d_batch_norm_call *call = run->call;
  call->head.workspace.bytes = 0;
  return call->fixed ? J3D_OK : measure(run);
}

static NormRows rows_of(const j3d_tensor *tensor, NormArgs *args) {
  args->is_chunked &= tensor_is_in_chunks(tensor);
  return (NormRows){tensor->data, (int)tensor_stride_bytes(tensor)};
}

/* The members that every operator has. */
#define LAYER_OF(call)                                                                                       \
  ((NormArgs){.rows = (int)(call)->rows,                                                                     \
              .channels = (int)(call)->channels,                                                             \
              .is_chunked = true,                                                                            \
              .is_relu = (call)->activation == J3D_BATCH_NORM_ACTIVATION_RELU,                               \
              .slope = (call)->activation == J3D_BATCH_NORM_ACTIVATION_IDENTITY ? 1 : (float)(call)->slope,  \
              .parameter_bytes = (int)j3d_dtype_bytes((call)->parameters),                                   \
              .parameters_are_bf16 = (call)->parameters == J3D_BF16,                                         \
              .weight = (call)->weight.data,                                                                 \
              .statistics = (call)->statistics.data})

/* Launches those of the three steps from `first` that are wanted. */
static j3d_status launch_steps(const j3d_run *run, NormArgs *args, int first, bool tallies, bool applies) {
  j3d_context *context = run->context;
  const Module *module = run_modules(run)[args->is_chunked];
  const j3d_dtype dtype = ((const j3d_batch_norm_problem *)run->problem)->dtype;
  const int64_t runs = args->is_chunked ? chunks_for(dtype, args->channels) : args->channels,
                across = min_i64(runs, NORM_MOST_ACROSS), stripes = ceil_div(runs, across),
                down = module->kernels[first].threads / across;
  const int64_t most = (int64_t)context->device_info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR / stripes;
  args->pieces = (int)max_i64(min_i64(ceil_div(args->rows, down * LEAST_ROWS_A_THREAD), most), 1);
  const int64_t blocks = stripes * args->pieces,
                settlers = blocks_for(module, first + 1, (int64_t)args->channels * context->target.wave);
  TRY(LAUNCH_CHAINED(context, module, first, tallies ? blocks : 0, *args, run->stream));
  TRY(LAUNCH_CHAINED(context, module, first + 1, tallies ? settlers : 0, *args, run->stream));
  return LAUNCH_CHAINED(context, module, first + 2, applies ? blocks : 0, *args, run->stream);
}

/* For what the two forward operators begin with. */
static NormArgs forward_args(const j3d_run *run) {
  const j3d_batch_norm_call *call = run->call;
  NormArgs args = LAYER_OF(call);
  args.epsilon = (float)call->epsilon;
  args.bias = call->bias.data;
  args.input = rows_of(&call->input, &args);
  args.residual = rows_of(&call->residual, &args);
  args.output = rows_of(&call->output, &args);
  lay_out(run, call->head.workspace.data, &args);
  return args;
}

static j3d_status forward(const j3d_run *run) {
  const j3d_batch_norm_call *call = run->call;
  NormArgs args = forward_args(run);
  args.fixed_mean = call->mean.data;
  args.fixed_variance = call->variance.data;
  return launch_steps(run, &args, NORM_TALLY, !call->fixed, true);
}

static j3d_status forward_tracked(const j3d_run *run) {
  const j3d_batch_norm_tracked_call *call = run->call;
  REQUIRE(call->rows > 1, "`input` has %" PRId64 " rows, but an unbiased variance needs two", call->rows);
  NormArgs args = forward_args(run);
  args.momentum = (float)call->momentum;
  args.running_mean = call->running_mean.data;
  args.running_variance = call->running_variance.data;
  args.batches = call->batches.data;
  return launch_steps(run, &args, NORM_TALLY, true, true);
}

static j3d_status backward(const j3d_run *run) {
  const j3d_batch_norm_backward_call *call = run->call;
  REQUIRE(!tensor_is_given(&call->grad_residual) || tensor_is_given(&call->output) ||
              call->activation == J3D_BATCH_NORM_ACTIVATION_IDENTITY,
          "an activation after a residual needs `output`");
  NormArgs args = LAYER_OF(call);
  args.input = rows_of(&call->input, &args);
  args.output = rows_of(&call->output, &args);
  args.grad_output = rows_of(&call->grad_output, &args);
  args.grad_input = rows_of(&call->grad_input, &args);
  args.grad_residual = rows_of(&call->grad_residual, &args);
  args.grad_weight = call->grad_weight.data;
  args.grad_bias = call->grad_bias.data;
  lay_out(run, call->head.workspace.data, &args);
  if (call->fixed || !args.grad_input.data)
    args.mean_grads = NULL;
  return launch_steps(run, &args, NORM_TALLY_GRADS, args.mean_grads || args.grad_weight || args.grad_bias,
                      args.grad_input.data || args.grad_residual.data);
}

j3d_hook batch_norm_reference, batch_norm_tracked_reference, batch_norm_backward_reference;

const Implementation batch_norm_implementation = {
    .operators =
        (const j3d_op_hooks[]){
            {HOOKS_OF(batch_norm), forward, measure_unless_fixed, .reference = batch_norm_reference},
            {HOOKS_OF(batch_norm_tracked), forward_tracked, measure,
             .reference = batch_norm_tracked_reference},
            {HOOKS_OF(batch_norm_backward), backward, measure, .reference = batch_norm_backward_reference},
            {0}},
    .list_requests = list_requests,
};
