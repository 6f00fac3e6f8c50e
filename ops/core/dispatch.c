/* j3d_dispatch: infer, plan, allocate, launch, and where the device decides a size, count and try again. */
#include <inttypes.h>
#include <string.h>

#include "ops/core/dispatcher.h"
#include "runtime/trace.h"

typedef struct {
  j3d_request *request;
  j3d_value *values;
  Binding binding;
  Invocation run;
  Names results;         /* the outputs that are ours to allocate */
  const Argument *count; /* the output that counts the rows of others, or NULL */
  bool is_planned;
} Dispatch;

static bool is_result(const Dispatch *dispatch, const Argument *argument) {
  return dispatch->results & argument->itself;
}

static j3d_value *value_of(const Dispatch *dispatch, const Argument *argument) {
  return &dispatch->values[argument->index];
}

static j3d_status choose_fields(Dispatch *dispatch, const j3d_context *context) {
  Binding *binding = &dispatch->binding;
  const Declaration *declaration = binding->op->declaration;
  _Alignas(int64_t) char chosen[PROBLEM_BYTES];
  if (!declaration->implementation->choose)
    return J3D_OK;
  declaration->implementation->choose(context, binding_call(binding),
                                      memcpy(chosen, binding->storage, declaration->problem_bytes));
  for (int i = 0; i < declaration->operation.field_count; i++)
    if (dispatch->values[i].presence != J3D_GIVEN)
      TRY(binding_set(binding, &binding->op->arguments[i],
                      (const Scalar *)(chosen + binding->op->arguments[i].offset)));
  return J3D_OK;
}

/* Takes what the caller gave, and notes which outputs are left to us. */
static j3d_status take_memory(Dispatch *dispatch, Direction direction) {
  Binding *binding = &dispatch->binding;
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op) {
    if ((argument->direction == OUT) != (direction == OUT))
      continue;
    const int index = argument->index;
    const bool is_given = dispatch->values[index].presence == J3D_GIVEN;
    bool allows;
    TRY(binding_allows(binding, argument, &allows));
    if (!allows && is_present(binding, argument))
      return binding_refuse(binding, argument);
    binding->numbers[index] |= allows && !argument->is_optional;
    REQUIRE(is_given || !is_present(binding, argument) || direction == OUT, "%s needs `%s`",
            binding->op->name, argument->name);
    dispatch->request->culprit = index;
    if (is_given)
      TRY(binding_read_memory(binding, argument, &dispatch->values[index]));
    else if (is_present(binding, argument))
      dispatch->results |= argument->itself;
  }
  return J3D_OK;
}

static j3d_status describe_result(const Dispatch *dispatch, const Argument *argument) {
  j3d_value *value = value_of(dispatch, argument);
  void *member = member_of(&dispatch->binding, argument);
  Shape shape;
  if (argument->kind == BUFFER)
    value->as.buffer = (j3d_buffer){NULL, ((const j3d_buffer *)member)->bytes};
  if (argument->kind != TENSOR)
    return J3D_OK;
  TRY(binding_result_shape(&dispatch->binding, argument, &shape));
  *(j3d_tensor *)member = shape.matrix;
  value->as.array = (j3d_array){.dtype = shape.matrix.dtype, .rank = shape.rank};
  memcpy(value->as.array.shape, shape.extents, shape.rank * sizeof *shape.extents);
  return J3D_OK;
}

static j3d_status describe_results(Dispatch *dispatch) {
  const Binding *binding = &dispatch->binding;
  if (dispatch->run.shown.variant)
    TRY(run_measure(&dispatch->run, binding));
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op) {
    const j3d_buffer *given = &value_of(dispatch, argument)->as.buffer,
                     *needed = member_of(binding, argument);
    if (is_result(dispatch, argument))
      TRY(describe_result(dispatch, argument));
    else if (argument->kind == BUFFER)
      REQUIRE(given->bytes >= needed->bytes, "`%s` holds %zu bytes, but needs %zu", argument->name,
              given->bytes, needed->bytes);
  }
  dispatch->request->workspace_bytes = binding_call(binding)->workspace.bytes;
  return J3D_OK;
}

/* Each kind of value and of member begins with its address. */
static j3d_status allocate(const Dispatch *dispatch, int index, j3d_value *value, void *member) {
  TRY(dispatch->request->allocate(dispatch->request->user, index, value));
  memcpy(member, &value->as, sizeof(void *));
  return J3D_OK;
}

static j3d_status launch(Dispatch *dispatch, j3d_hook *hook) {
  const Binding *binding = &dispatch->binding;
  j3d_buffer *workspace = &binding_call(binding)->workspace;
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op)
    if (is_result(dispatch, argument))
      TRY(allocate(dispatch, argument->index, value_of(dispatch, argument), member_of(binding, argument)));
  if (workspace->bytes)
    TRY(allocate(dispatch, J3D_WORKSPACE, &(j3d_value){.as.buffer = *workspace}, workspace));
  TRY(binding_check_memory(binding));
  return hook_call(binding->op, hook, &dispatch->run.shown);
}

/* ---- Counting ---- */

static const Argument *count_of(const Binding *binding) {
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op)
    if (argument->count >= 0 && is_present(binding, argument) &&
        is_present(binding, &binding->op->arguments[argument->count]))
      return &binding->op->arguments[argument->count];
  return NULL;
}

static j3d_status wait_for_count(const Dispatch *dispatch, int64_t *needed) {
  const j3d_run *run = &dispatch->run.shown;
  const j3d_op_hooks *hooks = dispatch->binding.op->hooks;
  int32_t rows = 0;
  announce_blocking(dispatch->request, true);
  const j3d_status status =
      hooks->count ? hooks->count(run, needed)
                   : j3d_download(run->context, &rows,
                                  ((const j3d_tensor *)member_of(&dispatch->binding, dispatch->count))->data,
                                  sizeof rows, run->stream);
  announce_blocking(dispatch->request, false);
  *needed = hooks->count ? *needed : rows;
  return status;
}

static j3d_status launch_and_count(Dispatch *dispatch, int64_t *needed) {
  const j3d_op_hooks *hooks = dispatch->binding.op->hooks;
  Invocation *run = &dispatch->run;
  run->shown.is_counted = hooks->count != NULL;
  run->mailbox = hooks->count ? mailbox_take(run->shown.context) : NULL;
  j3d_status status = launch(dispatch, hooks->launch);
  if (status == J3D_OK)
    status = wait_for_count(dispatch, needed);
  if (status != J3D_ERROR_DEVICE) /* then a kernel may yet write to it */
    mailbox_return(run->shown.context, run->mailbox);
  return status;
}

/* A capture cannot wait. That matters only if the count shapes a tensor. */
static j3d_status must_wait(const Dispatch *dispatch, bool guesses, bool *waits) {
  uint64_t capture = 0;
  *waits = dispatch->request->mode == J3D_DISPATCH_EXACT && (guesses || dispatch->count);
  if (*waits)
    TRY(context_capture_id(dispatch->run.shown.context, dispatch->request->stream, &capture));
  REQUIRE(!capture || !dispatch->count,
          "%s cannot be captured: the rows of its result depend on the data, and a graph's shapes are fixed",
          dispatch->binding.op->name);
  *waits &= !capture;
  return J3D_OK;
}

static j3d_status set_capacity(Dispatch *dispatch, int64_t capacity) {
  const Operator *op = dispatch->binding.op;
  return binding_set(&dispatch->binding, &op->arguments[op->growth.argument], &(Scalar){.integer = capacity});
}

/* In place of the guess, where the operator has one for this run. */
static j3d_status take_ample_capacity(Dispatch *dispatch, Capacity *capacity) {
  const Implementation *implementation = dispatch->binding.op->declaration->implementation;
  const int64_t ample =
      implementation->ample_capacity ? implementation->ample_capacity(&dispatch->run.shown) : 0;
  if (!ample)
    return J3D_OK;
  capacity->capacity = ample;
  return set_capacity(dispatch, ample);
}

/* `capacity` is NULL unless it is ours to find. */
static j3d_status launch_until_it_fits(Dispatch *dispatch, Capacity *capacity, int64_t *needed) {
  const Binding *binding = &dispatch->binding;
  const int limit = binding->op->growth.argument;
  for (;;) {
    TRY(launch_and_count(dispatch, needed));
    if (capacity)
      capacity_learn(capacity, *needed);
    if (limit < 0 || *needed <= binding->numbers[limit])
      return J3D_OK;
    if (!capacity || capacity->capacity < *needed)
      return FAIL_FOR(J3D_CAUSE_OVERFLOW, J3D_ERROR_DATA, "%s needs a `%s` of %" PRId64 ", but %s %" PRId64,
                      binding->op->name, binding->op->arguments[limit].name, *needed,
                      capacity ? "may have at most" : "has",
                      capacity ? capacity->most : binding->numbers[limit]);
    TRY(set_capacity(dispatch, capacity->capacity));
    TRY(describe_results(dispatch));
  }
}

/* The results are then as if the capacity had been just enough. */
static j3d_status cut_results(Dispatch *dispatch, int64_t needed) {
  const Binding *binding = &dispatch->binding;
  if (binding->op->growth.argument >= 0) {
    TRY(set_capacity(dispatch, needed));
    TRY(run_measure(&dispatch->run, binding));
  }
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op)
    if (argument->count >= 0 && is_present(binding, argument))
      value_of(dispatch, argument)->as.array.shape[0] = needed;
    else if (argument->is_trimmed && is_result(dispatch, argument))
      value_of(dispatch, argument)->as.buffer.bytes =
          ((const j3d_buffer *)member_of(binding, argument))->bytes;
  return J3D_OK;
}

static void report(const Dispatch *dispatch, bool is_cut) {
  const Binding *binding = &dispatch->binding;
  FOR_EACH_OF(NUMBER_ARGUMENTS, argument, binding->op) {
    j3d_value *value = value_of(dispatch, argument);
    value->presence = J3D_GIVEN;
    if (field_is_list(&argument->field))
      memcpy(&value->as, member_of(binding, argument), field_bytes(&argument->field));
    else
      memcpy(&value->as, member_of(binding, argument), sizeof(int64_t));
  }
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, binding->op) {
    j3d_value *value = value_of(dispatch, argument);
    if (argument->count >= 0 && !is_cut && dispatch->count)
      value->as.array.device_rows = value_of(dispatch, dispatch->count)->as.array.data;
    value->presence = is_present(binding, argument) ? J3D_GIVEN : J3D_ABSENT;
  }
}

static j3d_status run_on_host(Dispatch *dispatch) {
  const Operator *op = dispatch->request->op;
  Binding *binding = &dispatch->binding;
  REQUIRE(op->runs_on_host, "%s runs only on a device", op->name);
  TRY(binding_read_scalars(binding, op, dispatch->values));
  TRY(take_memory(dispatch, IN));
  TRY(take_memory(dispatch, OUT));
  dispatch->run = run_on_the_host(binding);
  TRY(describe_results(dispatch));
  TRY(launch(dispatch, op->hooks->reference));
  if ((dispatch->count = count_of(binding)))
    TRY(cut_results(dispatch, *(const int32_t *)value_of(dispatch, dispatch->count)->as.array.data));
  report(dispatch, true);
  return J3D_OK;
}

/* Policy is as in a context with no options. */
static j3d_status infer(Dispatch *dispatch) {
  static const j3d_context PLAIN_CONTEXT;
  j3d_request *request = dispatch->request;
  const Operator *op = request->op;
  Binding *binding = &dispatch->binding;
  Problem problem;
  TRY(binding_read_scalars(binding, op, dispatch->values));
  REQUIRE(op->growth.argument < 0 || is_known(binding, &op->arguments[op->growth.argument]), "%s needs `%s`",
          op->name, op->arguments[op->growth.argument].name);
  TRY(take_memory(dispatch, IN));
  TRY(choose_fields(dispatch, &PLAIN_CONTEXT));
  TRY(take_memory(dispatch, OUT));
  dispatch->run = run_on_the_host(binding);
  TRY(describe_results(dispatch));
  TRY(planned_size(binding, 0, &request->problem_size));
  dispatch->count = count_of(binding);
  report(dispatch, false);
  if (!request->fields)
    return J3D_OK;
  TRY(binding_problem(binding, &problem));
  return request->fields(request->user, problem.text);
}

static j3d_status run_on_device(j3d_dispatcher *dispatcher, Dispatch *dispatch, bool needs_spares) {
  const j3d_request *request = dispatch->request;
  const Operator *op = request->op;
  Binding *binding = &dispatch->binding;
  KeptPlan *kept;
  Capacity capacity;
  int64_t needed = 0;
  TRY(binding_read_scalars(binding, op, request->values));
  TRY(take_memory(dispatch, IN));
  TRY(choose_fields(dispatch, dispatcher_context(dispatcher)));
  TRY(dispatcher_find(dispatcher, binding, request, needs_spares, &kept));
  const bool guesses = op->growth.argument >= 0 && !is_known(binding, &op->arguments[op->growth.argument]);
  if (guesses) {
    TRY(capacity_suggest(kept, binding, &capacity));
    TRY(set_capacity(dispatch, capacity.capacity));
  }
  TRY(take_memory(dispatch, OUT));
  TRY(run_open(kept_plan(kept), binding, request->stream, &dispatch->run));
  dispatch->run.extend = request->extend;
  dispatch->is_planned = true;
  if (guesses)
    TRY(take_ample_capacity(dispatch, &capacity));
  TRY(describe_results(dispatch));

  dispatch->count = count_of(binding);
  bool waits;
  TRY(must_wait(dispatch, guesses, &waits));
  if (waits) {
    TRY(launch_until_it_fits(dispatch, guesses ? &capacity : NULL, &needed));
    TRY(cut_results(dispatch, needed));
  } else if (request->mode != J3D_DISPATCH_SHAPES) {
    if (guesses && request->mode == J3D_DISPATCH_EXACT) { /* a graph has no second try */
      TRY(set_capacity(dispatch, min_i64(2 * capacity.capacity, capacity.most)));
      TRY(describe_results(dispatch));
    }
    TRY(launch(dispatch, dispatch->binding.op->hooks->launch));
  }
  report(dispatch, waits);
  return J3D_OK;
}

j3d_status j3d_dispatch(j3d_dispatcher *dispatcher, j3d_request *request) {
  j3d_request known;
  TRY(READ_SIZED(j3d_request, &known, request));
  REQUIRE(request->size >= sizeof known, "j3d_request.size is %zu; set it to sizeof(j3d_request)",
          request->size);
  REQUIRE(known.op && known.values, "the request's `%s` is NULL", known.op ? "values" : "op");
  REQUIRE((unsigned)known.mode <= J3D_DISPATCH_INFER, "%d is not a j3d_dispatch_mode", (int)known.mode);
  const bool only_infers = known.mode == J3D_DISPATCH_INFER;
  REQUIRE(known.allocate || known.mode == J3D_DISPATCH_SHAPES || only_infers,
          "the request's `allocate` is NULL");
  REQUIRE(dispatcher || known.mode == J3D_DISPATCH_HOST || only_infers, "the dispatcher is NULL");
  TRACE("%s", known.op->name);
  Dispatch dispatch; /* too large to zero on every call */
  dispatch.request = request;
  dispatch.values = request->values;
  dispatch.results = 0;
  if (only_infers)
    return infer(&dispatch);
  if (known.mode == J3D_DISPATCH_HOST)
    return run_on_host(&dispatch);
  dispatch.is_planned = false;
  const j3d_status status = run_on_device(dispatcher, &dispatch, false);
  const bool met_a_spare = status == J3D_ERROR_UNAVAILABLE && dispatch.is_planned;
  return met_a_spare ? run_on_device(dispatcher, &dispatch, true) : status;
}
