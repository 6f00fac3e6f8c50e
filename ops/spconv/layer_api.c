/* The convolutions and pooling of jit3d/spconv.h. A convolution's plan is that of its forward pass, and has
 * that of its gradients as `inner`. */
#include <jit3d/ops/pool.h>

#include "ops/spconv/gradient.h"
#include "runtime/trace.h"

/* The rows on either side of a layer. The wrong map is named as such, before the shapes that follow from it.
 */
static j3d_status read_map(const void *plan, const Window *window, j3d_map *handle, LayerUse use,
                           int64_t *inputs, int64_t *outputs) {
  Map *map;
  use.inputs = use.outputs = ANY_EXTENT;
  TRY(map_for_layer((j3d_handle *)handle, untyped(plan)->context, window, use, &map));
  *inputs = map->tables[!use.is_inverse].rows;
  *outputs = map->tables[use.is_inverse].rows;
  return J3D_OK;
}

/* ---- Convolution ---- */

static j3d_status plan_pass(j3d_context *context, const j3d_conv_desc *desc, bool is_backward,
                            j3d_operation_plan **plan) {
  Layer layer = {.dtype = desc->dtype,
                 .tf32 = desc->tf32 && desc->dtype == J3D_F32,
                 .unsorted = desc->unsorted,
                 .in_channels = desc->in_channels,
                 .out_channels = desc->out_channels,
                 .channel_groups = desc->groups ? (int)desc->groups : 1};
  REQUIRE(desc->groups >= 0 && desc->groups <= INT32_MAX, "`groups` is %lld, but must divide the channels",
          (long long)desc->groups);
  PlanOptions options = PLAN_OPTIONS(*desc, sites);
  Problem problem;
  options.pinned = is_backward ? desc->weight_gradient_variant : desc->variant;
  TRY(window_make(desc->dims, desc->kernel, &layer.window));
  TRY(layer_problem(&layer, is_backward, &problem));
  return plan_create(context, &problem, &options, desc, plan);
}

j3d_status j3d_conv_plan_create(j3d_context *context, const j3d_conv_desc *desc, j3d_conv_plan **plan) {
  j3d_conv_desc known;
  j3d_operation_plan *forward;
  TRY(READ_DESCRIPTION(j3d_conv_desc, &known, desc, plan));
  TRY(plan_pass(context, &known, false, &forward));
  const j3d_status status = known.backward ? plan_pass(context, &known, true, &forward->inner) : J3D_OK;
  if (status == J3D_OK)
    *plan = (j3d_conv_plan *)forward;
  else
    j3d_operation_plan_destroy(forward);
  return status;
}

void j3d_conv_plan_destroy(j3d_conv_plan *plan) { j3d_operation_plan_destroy(untyped(plan)); }

static const j3d_conv_desc *described(const j3d_conv_plan *plan) { return untyped(plan)->description; }

static const Window *conv_window(const j3d_conv_plan *plan) {
  return &((const BoundConv *)untyped(plan)->variants->bound)->layer.window;
}

/* Each of the four operations declares its pass and then what prepares it, with the same arguments whether it
 * has groups or not. */
enum { PASS, PREPARATION };

static j3d_call *addressed(j3d_call *call, const j3d_operation_plan *plan, int which) {
  call->op = plan_declaration(plan)->operators[which].name;
  return call;
}

static j3d_status gradients_of(const j3d_conv_plan *plan, const j3d_operation_plan **gradients) {
  REQUIRE(plan, "`plan` is NULL");
  *gradients = untyped(plan)->inner;
  REQUIRE(*gradients, "gradients need a plan whose j3d_conv_desc has `backward` set");
  return J3D_OK;
}

j3d_status j3d_conv_plan_choice(const j3d_conv_plan *plan, j3d_conv_pass pass, int64_t sites,
                                j3d_choice *choice) {
  const j3d_operation_plan *own = untyped(plan);
  REQUIRE((unsigned)pass <= J3D_WEIGHT_GRADIENT, "%d is not a j3d_conv_pass", (int)pass);
  if (pass != J3D_FORWARD)
    TRY(gradients_of(plan, &own));
  return j3d_operation_plan_choice(pass == J3D_INPUT_GRADIENT ? own->inner : own, sites, choice);
}

j3d_status j3d_conv_prepare(const j3d_conv_plan *plan, j3d_map *map, j3d_stream stream) {
  TRACE_CALL();
  REQUIRE_POINTER(plan);
  j3d_conv_prepare_call call = {BARE_HEAD(conv_prepare), .map = (j3d_handle *)map,
                                .inverse = !!described(plan)->inverse,
                                .one_group = !described(plan)->forward_workspace};
  TRY(read_map(plan, conv_window(plan), map, (LayerUse){.is_inverse = call.inverse}, &(int64_t){0},
               &call.outputs));
  TRY(op_run(untyped(plan), addressed(&call.head, untyped(plan), PREPARATION), stream, NULL));
  const j3d_operation_plan *gradients = untyped(plan)->inner;
  j3d_conv_backward_prepare_call backward = {BARE_HEAD(conv_backward_prepare), call.map, call.outputs,
                                             call.inverse};
  return gradients && ((Map *)map)->backward
             ? op_run(gradients, addressed(&backward.head, gradients, PREPARATION), stream, NULL)
             : J3D_OK;
}

j3d_status j3d_conv_forward_workspace_bytes(const j3d_conv_plan *plan, int64_t outputs, size_t *bytes) {
  REQUIRE_POINTER(plan);
  j3d_conv_call call = {BARE_HEAD(conv), .outputs = outputs,
                        .one_group = !described(plan)->forward_workspace};
  return op_workspace_bytes(untyped(plan), addressed(&call.head, untyped(plan), PASS), bytes);
}

j3d_status j3d_conv_forward(const j3d_conv_plan *plan, const j3d_conv_args *args, j3d_stream stream) {
  TRACE_CALL();
  j3d_conv_args known;
  REQUIRE_POINTER(plan);
  TRY(READ_SIZED(j3d_conv_args, &known, args));
  j3d_conv_call call = {CALL_HEAD(conv, known),
                        .map = (j3d_handle *)known.map,
                        .inverse = !!described(plan)->inverse,
                        .one_group = !described(plan)->forward_workspace,
                        .input = known.input,
                        .weight = known.weight,
                        .bias = known.bias,
                        .scale = known.scale,
                        .residual = known.residual,
                        .activation = known.activation,
                        .slope = known.activation == J3D_LEAKY_RELU ? known.slope : 0,
                        .output = known.output};
  TRY(read_map(plan, conv_window(plan), known.map, (LayerUse){.is_inverse = call.inverse}, &call.inputs,
               &call.outputs));
  static const Spelling SPELLINGS[] = {{"workspace", .query = "j3d_conv_forward_workspace_bytes"}, {0}};
  return op_run(untyped(plan), addressed(&call.head, untyped(plan), PASS), stream, SPELT(SPELLINGS));
}

j3d_status j3d_conv_workspace_bytes(const j3d_conv_plan *plan, int64_t outputs, size_t *bytes) {
  const j3d_operation_plan *gradients;
  TRY(gradients_of(plan, &gradients));
  j3d_conv_backward_call call = {BARE_HEAD(conv_backward), .outputs = outputs};
  return op_workspace_bytes(gradients, addressed(&call.head, gradients, PASS), bytes);
}

j3d_status j3d_conv_backward(const j3d_conv_plan *plan, const j3d_conv_backward_args *args,
                             j3d_stream stream) {
  TRACE_CALL();
  const j3d_operation_plan *gradients;
  j3d_conv_backward_args known;
  TRY(gradients_of(plan, &gradients));
  TRY(READ_SIZED(j3d_conv_backward_args, &known, args));
  j3d_conv_backward_call call = {CALL_HEAD(conv_backward, known),
                                 .map = (j3d_handle *)known.map,
                                 .inverse = !!described(plan)->inverse,
                                 .grad_output = known.grad_output,
                                 .input = tensor_is_given(&known.grad_weight) ? known.input : (j3d_tensor){0},
                                 .weight =
                                     tensor_is_given(&known.grad_input) ? known.weight : (j3d_tensor){0},
                                 .f32_grad_weight = known.grad_weight.dtype == J3D_F32,
                                 .f32_grad_bias = known.grad_bias.dtype == J3D_F32,
                                 .grad_input = known.grad_input,
                                 .grad_weight = known.grad_weight,
                                 .grad_bias = known.grad_bias};
  TRY(read_map(plan, conv_window(plan), known.map, (LayerUse){call.inverse, .for_gradients = true},
               &call.inputs, &call.outputs));
  static const Spelling SPELLINGS[] = {{"workspace", .query = "j3d_conv_workspace_bytes"}, {0}};
  return op_run(gradients, addressed(&call.head, gradients, PASS), stream, SPELT(SPELLINGS));
}

/* ---- Pooling ---- */

j3d_status j3d_pool_plan_create(j3d_context *context, const j3d_pool_desc *desc, j3d_pool_plan **plan) {
  static const char *const MODES[] = {"max", "max_from_zero", "average"};
  j3d_pool_desc known;
  Window window;
  Problem problem;
  TRY(READ_DESCRIPTION(j3d_pool_desc, &known, desc, plan));
  REQUIRE((unsigned)known.mode <= J3D_POOL_AVERAGE, "%d is not a j3d_pool_mode", (int)known.mode);
  TRY(window_make(known.dims, known.kernel, &window));
  TRY(problem_of("pool", &problem, "dtype=%s channels=%d kernel=%s mode=%s", j3d_dtype_name(known.dtype),
                 known.channels, WINDOW_TEXT(&window), MODES[known.mode]));
  return TYPED_PLAN_CREATE(context, &problem, &ANY_SIZE, &known, plan);
}

void j3d_pool_plan_destroy(j3d_pool_plan *plan) { j3d_operation_plan_destroy(untyped(plan)); }

static const Window *pool_window(const j3d_pool_plan *plan) { return untyped(plan)->variants->bound; }

j3d_status j3d_pool_prepare(const j3d_pool_plan *plan, j3d_map *map, j3d_stream stream) {
  TRACE_CALL();
  return op_run(untyped(plan), &(j3d_pool_prepare_call){BARE_HEAD(pool_prepare), (j3d_handle *)map}.head,
                stream, NULL);
}

j3d_status j3d_pool_forward(const j3d_pool_plan *plan, const j3d_pool_args *args, j3d_stream stream) {
  TRACE_CALL();
  j3d_pool_args known;
  REQUIRE_POINTER(plan);
  TRY(READ_SIZED(j3d_pool_args, &known, args));
  j3d_pool_call call = {BARE_HEAD(pool), .map = (j3d_handle *)known.map, .input = known.input,
                        .output = known.output};
  TRY(read_map(plan, pool_window(plan), known.map, (LayerUse){0}, &call.inputs, &call.outputs));
  return op_run(untyped(plan), &call.head, stream, NULL);
}

j3d_status j3d_pool_backward(const j3d_pool_plan *plan, const j3d_pool_args *args, j3d_stream stream) {
  TRACE_CALL();
  j3d_pool_args known;
  REQUIRE_POINTER(plan);
  TRY(READ_SIZED(j3d_pool_args, &known, args));
  j3d_pool_backward_call call = {BARE_HEAD(pool_backward), .map = (j3d_handle *)known.map,
                                 .grad_output = known.grad_output, .grad_input = known.grad_input};
  if (((const j3d_pool_desc *)untyped(plan)->description)->mode != J3D_POOL_AVERAGE) {
    call.input = known.input;
    call.output = known.output;
  }
  TRY(read_map(plan, pool_window(plan), known.map, (LayerUse){.for_gradients = true}, &call.inputs,
               &call.outputs));
  return op_run(untyped(plan), &call.head, stream, NULL);
}
