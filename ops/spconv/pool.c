/* Max and average pooling over a map's windows. */
#include "templates/spconv/pool.h"

#include <jit3d/ops/pool.h>

#include "ops/spconv/derived.h"

_Static_assert(J3D_POOL_MODE_MAX_FROM_ZERO == POOL_MAX_FROM_ZERO && J3D_POOL_MODE_AVERAGE == POOL_AVERAGE,
               "modes pass to the kernels as they are");

/* For any rows, and then for aligned ones. */
static j3d_status list_requests(const Problem *problem, const Variant *variant, Request *requests,
                                int *count) {
  (void)variant;
  const j3d_pool_problem *fields = (const j3d_pool_problem *)problem->values;
  Window window;
  TRY(window_make((int)fields->kernel.count, fields->kernel.at, &window));
  for (*count = 0; *count < 2; ++*count) {
    requests[*count] = (Request){.name = "spconv/pool", .is_spare = !*count};
    TRY(problem_add_parameters(problem, &requests[*count]));
    TRY(params_add(&requests[*count].params, "TAPS=%d MODE=%d ALIGNED=%d", window.taps, (int)fields->mode,
                   *count));
  }
  return J3D_OK;
}

static void bind(j3d_variant *variant) {
  const j3d_integers *kernel = &((const j3d_pool_problem *)variant->plan->problem.values)->kernel;
  window_make((int)kernel->count, kernel->at, variant->bound);
}

static j3d_status find_map(const j3d_run *run, j3d_handle *handle, LayerUse use, Map **map) {
  return map_for_layer(handle, run->context, run->variant->bound, use, map);
}

/* The forward pass has no gradients. */
static j3d_status launch(const j3d_run *run, const Map *map, int kernel, const j3d_pool_backward_call *call) {
  const j3d_pool_problem *problem = run->problem;
  const int64_t channels = problem->channels;
  const Module *module = run_modules(
      run)[tensor_is_aligned(&call->input, channels) && tensor_is_aligned(&call->output, channels) &&
           tensor_is_aligned(&call->grad_input, channels) && tensor_is_aligned(&call->grad_output, channels)];
  const PoolArgs pool = {.map = map_view(map),
                         .tables = {map->tables[FORWARD].links, map->tables[REVERSE].links},
                         .first_duplicate = map->first_duplicate,
                         .next_duplicate = map->next_duplicate,
                         .centre = window_centre(&map->window),
                         .input = call->input.data,
                         .grad_output = call->grad_output.data,
                         .output = call->output.data,
                         .grad_input = call->grad_input.data,
                         .input_stride = (int)tensor_stride_bytes(&call->input),
                         .output_stride = (int)tensor_stride_bytes(&call->output),
                         .grad_input_stride = (int)tensor_stride_bytes(&call->grad_input),
                         .grad_output_stride = (int)tensor_stride_bytes(&call->grad_output),
                         .fault = run->context->fault};
  const int64_t rows = map->tables[kernel == POOL_FORWARD ? FORWARD : REVERSE].rows;
  const int64_t chunks = rows * chunks_for(problem->dtype, channels);
  return LAUNCH_CHAINED(run->context, module, kernel, blocks_for(module, kernel, chunks), pool, run->stream);
}

static j3d_status forward(const j3d_run *run) {
  const j3d_pool_call *call = run->call;
  Map *map;
  TRY(find_map(run, call->map, (LayerUse){.inputs = call->inputs, .outputs = call->outputs}, &map));
  return launch(run, map, POOL_FORWARD,
                &(j3d_pool_backward_call){.input = call->input, .output = call->output});
}

static j3d_status backward(const j3d_run *run) {
  const j3d_pool_backward_call *call = run->call;
  Map *map;
  TRY(find_map(run, call->map,
               (LayerUse){.for_gradients = true, .inputs = call->inputs, .outputs = call->outputs}, &map));
  TRY(derive_table(map, REVERSE, 0, run->stream));
  return launch(run, map, POOL_BACKWARD, call);
}

static j3d_status prepare(const j3d_run *run) {
  const j3d_pool_prepare_call *call = run->call;
  Map *map;
  TRY(find_map(run, call->map, (LayerUse){.inputs = ANY_EXTENT, .outputs = ANY_EXTENT}, &map));
  TRY(map_check_can_prepare(map, run->stream));
  return map->backward ? derive_table(map, REVERSE, 0, run->stream) : J3D_OK;
}

j3d_hook pool_judge, pool_backward_judge;

const Implementation pool_implementation = {
    .operators = (const j3d_op_hooks[]){{HOOKS_OF(pool), forward, .verify = pool_judge},
                                        {HOOKS_OF(pool_backward), backward, .verify = pool_backward_judge},
                                        {HOOKS_OF(pool_prepare), .launch = prepare},
                                        {0}},
    .list_requests = list_requests,
    .bound_bytes = sizeof(Window),
    .bind = bind,
};
