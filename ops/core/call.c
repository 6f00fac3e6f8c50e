/* From an operator's struct to its launch. */
#include <inttypes.h>
#include <string.h>

#include "ops/core/binding.h"
#include "runtime/trace.h"

static j3d_status find_operator(const Declaration *declaration, const j3d_call *call, const Operator **op) {
  REQUIRE(call, "the call is NULL");
  REQUIRE(call->size >= sizeof *call && call->op,
          "the call has no `size` or `op`; begin with its _INIT macro");
  for (*op = declaration->operators; *op < declaration->operators + declaration->operator_count; ++*op)
    if (same((*op)->name, call->op))
      return J3D_OK;
  return FAIL(J3D_ERROR_ARGUMENT, "%s cannot run on this plan, which is for %s", call->op, declaration->name);
}

static bool is_given(const Argument *argument, const void *member) {
  return argument->kind == TENSOR        ? tensor_is_given(member)
         : argument->kind == TENSOR_LIST ? ((const j3d_tensor_list *)member)->count != 0
                                         : *(void *const *)member != NULL;
}

/* An extent that is 0 stays unknown. A member that the caller's struct is too old to have gets its default.
 */
static j3d_status read_members(Binding *binding, size_t given_bytes) {
  Names lacking = 0;
  FOR_EACH_OF(NUMBER_ARGUMENTS, argument, binding->op) {
    const Scalar *member = member_of(binding, argument);
    if (argument->kind == SCALAR && argument->offset >= PROBLEM_BYTES + given_bytes)
      lacking |= argument->itself;
    else if (argument->kind == SCALAR || member->integer)
      TRY(binding_set(binding, argument, member));
  }
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op)
    binding->numbers[argument->index] = is_given(argument, member_of(binding, argument));
  return lacking ? binding_default(binding, lacking) : J3D_OK;
}

static j3d_status infer_from_side(Binding *binding, const Argument *tensor, bool is_rows) {
  const j3d_tensor *given = member_of(binding, tensor);
  Shape at[2];
  TRY(binding_shape(binding, tensor, &at[0]));
  const Argument *extent = binding_lone_unknown(binding, is_rows ? at[0].row_names : at[0].column_names);
  if (!extent)
    return J3D_OK;
  const int64_t wanted = is_rows ? given->rows : given->cols,
                at_0 = is_rows ? at[0].matrix.rows : at[0].matrix.cols;
  j3d_status status;
  if (extent->field.type == FIELD_INTEGERS) { /* a matrix does not tell its axes apart, so it gets one */
    status =
        binding_set(binding, extent,
                    &(Scalar){.integers = {1, {(int32_t)min_i64(wanted / max_i64(at_0, 1), INT32_MAX)}}});
  } else {
    binding->numbers[extent->index] = 1;
    TRY(binding_shape(binding, tensor, &at[1]));
    binding->numbers[extent->index] = 0;
    status = binding_solve(binding, extent, at_0, is_rows ? at[1].matrix.rows : at[1].matrix.cols, wanted);
  }
  if (status == J3D_OK)
    return J3D_OK;
  return FAIL_IN(J3D_ERROR_ARGUMENT, "`%s` has shape [%" PRId64 ", %" PRId64 "]", tensor->name, given->rows,
                 given->cols);
}

static j3d_status infer_extents(Binding *binding) {
  const Operator *op = binding->op;
  for (const Argument *tensor = op->first[MEMORY_ARGUMENTS]; tensor && op->extents & ~binding->known;
       tensor = tensor->next[MEMORY_ARGUMENTS]) {
    const bool may_be_absent = tensor->is_optional || tensor->when.root;
    const bool tells = tensor->direction & IN && (is_present(binding, tensor) || !may_be_absent);
    for (int side = 0; side < 2 && tells && tensor->solvable & ~binding->known & op->extents; side++)
      TRY(infer_from_side(binding, tensor, side == 0));
  }
  return binding_zero_extents(binding);
}

static j3d_status read_call(const Problem *problem, const j3d_call *call, Binding *binding) {
  const Operator *op;
  TRY(find_operator(declaration_of(problem->operation), call, &op));
  binding_open(binding, op);
  memcpy(binding->storage, problem->values, op->declaration->problem_bytes);
  TRY(read_sized(binding_call(binding), op->call_bytes, call, "call"));
  binding_call(binding)->size = op->call_bytes;
  TRY(read_members(binding, call->size));
  TRY(infer_extents(binding));
  return binding_check_lengths(binding);
}

/* ---- Runs ---- */

j3d_status hook_call(const Operator *op, j3d_hook *hook, const j3d_run *run) {
  clear_message();
  const j3d_status status = hook(run);
  return status == J3D_OK || *j3d_last_error() ? status : FAIL(status, "one of %s's hooks failed", op->name);
}

static bool is_size_a_bound(const Binding *binding) {
  const Implementation *implementation = binding->op->declaration->implementation;
  if (implementation->is_size_a_bound)
    return implementation->is_size_a_bound(binding_call(binding));
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op)
    if (argument->is_counted && ((const j3d_tensor *)member_of(binding, argument))->device_rows)
      return true;
  return false;
}

j3d_status run_open(const j3d_operation_plan *plan, const Binding *binding, j3d_stream stream,
                    Invocation *run) {
  const bool has_choice = plan->selection.variant_count > 1 && binding->op->size.root;
  int64_t size = 0;
  if (has_choice)
    TRY(binding_evaluate(binding, &binding->op->size, &size));
  *run = (Invocation){
      .shown = {.size = sizeof(j3d_run),
                .problem = binding->storage,
                .call = binding_call(binding),
                .context = plan->context,
                .stream = stream,
                .variant = has_choice ? plan_pick(plan, size, is_size_a_bound(binding)) : plan->variants},
  };
  return J3D_OK;
}

/* The workspace, and then each argument that is a buffer. */
typedef struct {
  j3d_buffer *at[MAX_ARGUMENTS + 1];
  const char *names[MAX_ARGUMENTS + 1];
  size_t bytes[MAX_ARGUMENTS + 1]; /* as they were */
  int count;
} Buffers;

static void list_buffers(const Binding *binding, Buffers *buffers) {
  buffers->at[0] = &binding_call(binding)->workspace;
  buffers->names[0] = "workspace";
  buffers->count = 1;
  FOR_EACH_OF(BUFFER_ARGUMENTS, argument, binding->op) {
    buffers->at[buffers->count] = member_of(binding, argument);
    buffers->names[buffers->count++] = argument->name;
  }
  for (int i = 0; i < buffers->count; i++)
    buffers->bytes[i] = buffers->at[i]->bytes;
}

static j3d_status measure(Invocation run, const Operator *op, const Buffers *buffers) {
  const j3d_operation_plan *plan = run.shown.variant->plan;
  size_t most[MAX_ARGUMENTS + 1];
  for (int i = 0; i < buffers->count; i++)
    most[i] = buffers->at[i]->bytes = 0;
  for (int v = 0; op->hooks->measure && v < plan->selection.variant_count; v++) {
    run.shown.variant = &plan->variants[v];
    TRY(hook_call(op, op->hooks->measure, &run.shown));
    for (int i = 0; i < buffers->count; i++)
      buffers->at[i]->bytes = most[i] = buffers->at[i]->bytes > most[i] ? buffers->at[i]->bytes : most[i];
  }
  return J3D_OK;
}

j3d_status run_measure(const Invocation *run, const Binding *binding) {
  Buffers buffers;
  list_buffers(binding, &buffers);
  return measure(*run, binding->op, &buffers);
}

/* ---- The public calls ---- */

static j3d_status describe_output(const Binding *binding, const Argument *argument, void *member) {
  bool allows;
  Shape shape;
  TRY(binding_allows(binding, argument, &allows));
  if (argument->kind == BUFFER)
    ((j3d_buffer *)member)->bytes = ((const j3d_buffer *)member_of(binding, argument))->bytes;
  if (argument->kind != TENSOR || !allows || (argument->is_optional && !is_present(binding, argument)))
    return J3D_OK;
  TRY(binding_result_shape(binding, argument, &shape));
  j3d_tensor *tensor = member;
  tensor->dtype = shape.matrix.dtype;
  tensor->rows = shape.matrix.rows;
  tensor->cols = shape.matrix.cols;
  return J3D_OK;
}

static j3d_status measure_call(const j3d_operation_plan *plan, const j3d_call *call, Binding *binding) {
  Invocation run;
  REQUIRE(plan, "`plan` is NULL");
  TRY(read_call(&plan->problem, call, binding));
  TRY(run_open(plan, binding, NULL, &run));
  return run_measure(&run, binding);
}

j3d_status j3d_op_measure(const j3d_operation_plan *plan, j3d_call *call) {
  Binding binding;
  TRY(measure_call(plan, call, &binding));
  call->workspace.bytes = binding_call(&binding)->workspace.bytes;
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding.op)
    if (argument->direction == OUT && argument->offset < PROBLEM_BYTES + call->size)
      TRY(describe_output(&binding, argument, (char *)call + argument->offset - PROBLEM_BYTES));
  return J3D_OK;
}

j3d_status op_workspace_bytes(const j3d_operation_plan *plan, const j3d_call *call, size_t *bytes) {
  Binding binding;
  REQUIRE(bytes, "`bytes` is NULL");
  TRY(measure_call(plan, call, &binding));
  *bytes = binding_call(&binding)->workspace.bytes;
  return J3D_OK;
}

static j3d_status check_argument(const Binding *binding, const Argument *argument) {
  const j3d_tensor *tensor = member_of(binding, argument);
  bool allows;
  Shape shape;
  TRY(binding_allows(binding, argument, &allows));
  if (!allows && is_present(binding, argument))
    return binding_refuse(binding, argument);
  if (!allows || (argument->is_optional && !is_present(binding, argument)))
    return J3D_OK;
  REQUIRE(argument->kind != HANDLE || is_present(binding, argument), "`%s` is NULL", argument->name);
  if (argument->kind != TENSOR)
    return J3D_OK;
  REQUIRE(tensor->dtype || is_present(binding, argument), "`%s` is missing", argument->name);
  TRY(binding_shape(binding, argument, &shape));
  return tensor_check_shape(argument->name, tensor, &shape.matrix);
}

static j3d_status check_arguments(const Binding *binding) {
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op)
    TRY(check_argument(binding, argument));
  return J3D_OK;
}

j3d_status op_run_on_host(const Problem *problem, const j3d_call *call) {
  Binding binding;
  TRY(read_call(problem, call, &binding));
  TRY(check_arguments(&binding));
  TRY(binding_check_memory(&binding));
  const Invocation run = run_on_the_host(&binding);
  return hook_call(binding.op, binding.op->hooks->reference, &run.shown);
}

static const Spelling *spelling_of(const Spelling *spellings, const char *name, size_t length) {
  for (; spellings && spellings->declared; spellings++)
    if (strlen(spellings->declared) == length && starts_with(name, spellings->declared))
      return spellings;
  return NULL;
}

/* Renames the arguments that the message quotes, as in `map` or `coords.device_rows`. */
static void respell(const Spelling *spellings) {
  char message[MESSAGE_BYTES] = "";
  const j3d_cause cause = j3d_last_cause();
  bool is_quoted = false;
  for (const char *at = j3d_last_error(); *at;) {
    const size_t used = strlen(message), length = strcspn(at, "`.");
    const Spelling *spelling = is_quoted ? spelling_of(spellings, at, length) : NULL;
    const char *typed = spelling ? spelling->typed : NULL;
    format_into(message + used, sizeof message - used, "%.*s%.1s", (int)(typed ? strlen(typed) : length),
                typed ? typed : at, at + length);
    is_quoted = at[length] == '`';
    at += length + (at[length] != '\0');
  }
  set_message("%s", message);
  set_cause(cause);
}

static j3d_status check_sizes(const Buffers *buffers, const Spelling *spellings) {
  for (int i = 0; i < buffers->count; i++) {
    if (buffers->bytes[i] >= buffers->at[i]->bytes)
      continue;
    const Spelling *spelling = spelling_of(spellings, buffers->names[i], strlen(buffers->names[i]));
    return FAIL(J3D_ERROR_ARGUMENT, "`%s` holds %zu bytes, but needs the %zu that %s gives",
                buffers->names[i], buffers->bytes[i], buffers->at[i]->bytes,
                spelling && spelling->query ? spelling->query : "j3d_op_measure");
  }
  return J3D_OK;
}

static j3d_status check_and_launch(const j3d_operation_plan *plan, const j3d_call *call, j3d_stream stream,
                                   const CallOptions *options) {
  Binding binding;
  Invocation run;
  Buffers buffers;
  REQUIRE(plan, "`plan` is NULL");
  TRY(read_call(&plan->problem, call, &binding));
  TRY(run_open(plan, &binding, stream, &run));
  run.extra = options->extra;
  run.shown.is_counted = options->needed != NULL;
  list_buffers(&binding, &buffers);
  TRY(measure(run, binding.op, &buffers));
  TRY(check_arguments(&binding));
  TRY(check_sizes(&buffers, options->spellings));
  TRY(binding_check_memory(&binding));
  TRY(hook_call(binding.op, binding.op->hooks->launch, &run.shown));
  return run.shown.is_counted ? binding.op->hooks->count(&run.shown, options->needed) : J3D_OK;
}

j3d_status op_run(const j3d_operation_plan *plan, const j3d_call *call, j3d_stream stream,
                  const CallOptions *options) {
  const j3d_status status = check_and_launch(plan, call, stream, options ? options : &(CallOptions){0});
  if (status == J3D_ERROR_ARGUMENT && options && options->spellings)
    respell(options->spellings);
  return status;
}

j3d_status j3d_op_run(const j3d_operation_plan *plan, const j3d_call *call, j3d_stream stream) {
  TRACE("%s", call && call->size >= sizeof *call && call->op ? call->op : __func__);
  return op_run(plan, call, stream, NULL);
}
