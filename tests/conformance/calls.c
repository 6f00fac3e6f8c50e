/* The calls of every declared case: refused with each argument made wrong, and right through j3d_dispatch. */
#include <math.h>

#include "tests/conformance/trials.h"

typedef struct {
  const Step *step;
  const char *case_name;
  Binding bad; /* the step's call, until it is changed */
} Attempt;

static void expect_refused(Attempt *attempt, const char *name, const char *change) {
  const j3d_status status = j3d_op_run(attempt->step->plan, binding_call(&attempt->bad), NULL);
  cr_expect(status == J3D_ERROR_ARGUMENT && strstr(j3d_last_error(), text_of("`%s", name)),
            "%s: %s with `%s` and %s gives %d: %s", attempt->case_name, attempt->bad.op->name, name, change,
            status, j3d_last_error());
  attempt->bad = attempt->step->device;
}

#define REFUSED_AFTER(attempt, name, change) ((change), expect_refused(attempt, name, #change))

static void refuse_number(Attempt *attempt, const Argument *argument) {
  const Field *field = &argument->field;
  const char *name = argument->name;
  Scalar *value = member_of(&attempt->bad, argument);
  if (field_is_list(field)) {
    REFUSED_AFTER(attempt, name, value->integers.count = J3D_MAX_AXES + 1);
  } else if (field->type == FIELD_REAL) {
    REFUSED_AFTER(attempt, name, value->real = NAN);
  } else if (field->word_count) {
    REFUSED_AFTER(attempt, name, value->integer = -1);
  } else {
    if (field->most.integer < INT64_MAX)
      REFUSED_AFTER(attempt, name, value->integer = field->most.integer + 1);
    if (field->least.integer > INT64_MIN && (argument->kind == SCALAR || field->least.integer != 1))
      REFUSED_AFTER(attempt, name, value->integer = field->least.integer - 1);
  }
}

static void refuse_tensor(Attempt *attempt, const Argument *argument) {
  const char *name = argument->name;
  j3d_tensor *tensor = member_of(&attempt->bad, argument);
  REFUSED_AFTER(attempt, name, tensor->dtype = tensor->dtype == J3D_I32 ? J3D_F32 : J3D_I32);
  cr_expect_eq(j3d_last_cause(), J3D_CAUSE_DTYPE);
  REFUSED_AFTER(attempt, name, tensor->rows++);
  REFUSED_AFTER(attempt, name, tensor->cols++);
  REFUSED_AFTER(attempt, name, tensor->data = NULL);
  if (!argument->is_optional)
    REFUSED_AFTER(attempt, name, *tensor = (j3d_tensor){0});
  if (j3d_dtype_bytes(tensor->dtype) > 1)
    REFUSED_AFTER(attempt, name, tensor->data = (char *)tensor->data + 1);
  if (tensor->rows > 1 && tensor->cols > 1)
    REFUSED_AFTER(attempt, name, tensor->row_stride = tensor->cols - 1);
  if (tensor->rows > 1 && argument->is_dense)
    REFUSED_AFTER(attempt, name, tensor->row_stride = tensor->cols + 1);
}

/* Inputs are moved, so that an output that is too large for its new place cannot be what is blamed. */
static void refuse_overlaps(Attempt *attempt, const Argument *written) {
  const Binding *good = &attempt->step->device;
  FOR_EACH_ARGUMENT(other, good->op) {
    j3d_tensor *tensor = member_of(&attempt->bad, other);
    if (other != written && other->kind == TENSOR && is_present(good, other) &&
        other->same_as != index_of(good, written)) {
      tensor->data = ((const j3d_tensor *)member_of(good, written))->data;
      expect_refused(attempt, other->name, "an overlap");
    }
  }
}

static void refuse_buffer(Attempt *attempt, const char *name, j3d_buffer *buffer) {
  if (!buffer->bytes)
    return;
  REFUSED_AFTER(attempt, name, buffer->bytes = 1);
  REFUSED_AFTER(attempt, name, buffer->data = NULL);
  REFUSED_AFTER(attempt, name, buffer->data = (char *)buffer->data + 8);
}

static void refuse_list(Attempt *attempt, const Argument *argument) {
  j3d_tensor_list *list = member_of(&attempt->bad, argument);
  j3d_tensor *items =
      keep(memcpy(calloc(list->count, sizeof *items), list->items, list->count * sizeof *items));
  items[0].dtype = J3D_U8;
  REFUSED_AFTER(attempt, argument->name, list->items = items);
  REFUSED_AFTER(attempt, argument->name, list->items = NULL);
  REFUSED_AFTER(attempt, argument->name, list->count = -1);
}

static void refuse_argument(Attempt *attempt, const Argument *argument) {
  void *member = member_of(&attempt->bad, argument);
  if (is_number(argument))
    refuse_number(attempt, argument);
  else if (argument->kind == TENSOR)
    refuse_tensor(attempt, argument);
  else if (argument->kind == TENSOR_LIST)
    refuse_list(attempt, argument);
  else if (argument->kind == BUFFER)
    refuse_buffer(attempt, argument->name, member);
  else
    REFUSED_AFTER(attempt, argument->name, *(void **)member = NULL);
  if (argument->kind == TENSOR && argument->direction & OUT)
    refuse_overlaps(attempt, argument);
}

static void refuse_each(Trial *trial, const char *name) {
  FOR_EACH_STEP(step, trial) {
    const Operator *op = step->device.op;
    Attempt attempt = {step, name, step->device};
    refuse_buffer(&attempt, "workspace", &binding_call(&attempt.bad)->workspace);
    for (int i = op->declaration->operation.field_count; i < op->argument_count; i++)
      if (is_number(&op->arguments[i]) || step->slots[i])
        refuse_argument(&attempt, &op->arguments[i]);
  }
}

/* ---- Dispatching ---- */

static j3d_status allocate_workspace(void *user, int32_t index, j3d_value *value) {
  (void)user;
  cr_assert_eq(index, J3D_WORKSPACE);
  value->as.buffer.data = on_device(NULL, value->as.buffer.bytes);
  return J3D_OK;
}

/* Extents are left to be inferred. */
static j3d_value value_of(const Binding *binding, const Argument *argument) {
  const void *member = member_of(binding, argument);
  j3d_value value = {.presence = J3D_GIVEN};
  Shape shape;
  if (argument->kind == EXTENT || (!is_number(argument) && !is_present(binding, argument)))
    return (j3d_value){0};
  if (argument->kind != TENSOR) {
    memcpy(&value.as, member,
           is_number(argument)        ? field_bytes(&argument->field)
           : argument->kind == HANDLE ? sizeof(void *)
                                      : sizeof(j3d_buffer));
    return value;
  }
  const j3d_tensor *tensor = member;
  OK(binding_shape(binding, argument, &shape));
  value.as.array = (j3d_array){tensor->data, tensor->dtype, shape.rank, .device_rows = tensor->device_rows};
  memcpy(value.as.array.shape, shape.extents, shape.rank * sizeof *shape.extents);
  return value;
}

/* A `sample` hook sets scalars in the struct alone, so they are read from there. */
static void dispatch_each(Trial *trial, const char *name) {
  Sample *sample = &trial->options.sample;
  j3d_dispatcher *dispatcher;
  OK(j3d_dispatcher_create(context, &dispatcher));
  OK(TRIAL_SAMPLER.reset(sample, NULL));
  FOR_EACH_STEP(step, trial) {
    j3d_value values[MAX_ARGUMENTS];
    FOR_EACH_ARGUMENT(argument, step->device.op)
      if (argument->kind == SCALAR)
        OK(binding_set(&step->device, argument, member_of(&step->device, argument)));
    FOR_EACH_ARGUMENT(argument, step->device.op)
      values[index_of(&step->device, argument)] = value_of(&step->device, argument);
    j3d_request request = {sizeof request, step->device.op,    values,
                           sample->stream, J3D_DISPATCH_QUEUE, .allocate = allocate_workspace};
    cr_assert_eq(j3d_dispatch(dispatcher, &request), J3D_OK, "%s: %s", name, j3d_last_error());
  }
  OK(j3d_check(context, sample->stream));
  cr_expect_eq(trial_check(trial), J3D_OK, "%s: %s", name, j3d_last_error());
  j3d_dispatcher_destroy(dispatcher);
}

static void refuse_and_dispatch(Trial *trial, const char *name) {
  refuse_each(trial, name);
  dispatch_each(trial, name);
}

ON_GPU_AND_HOST(conformance, wrong_calls_are_refused_and_right_ones_dispatched) {
  for_each_trial(refuse_and_dispatch);
}
