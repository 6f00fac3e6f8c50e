#include "ops/core/binding.h"

#include <inttypes.h>
#include <string.h>

void binding_open(Binding *binding, const Operator *op) {
  binding->op = op;
  binding->known = 0;
  memset(binding->numbers, 0, op->argument_count * sizeof *binding->numbers);
  memset(binding->numbers + MAX_ARGUMENTS, 0, op->argument_count * sizeof *binding->numbers);
  memset(binding->storage, 0, op->declaration->problem_bytes);
  *(j3d_call *)memset(binding_call(binding), 0, op->call_bytes) = (j3d_call){op->call_bytes, op->name, {0}};
}

/* ---- Numbers ---- */

/* The largest that there is, if it overflows. */
static int64_t times(int64_t a, int64_t b) { return __builtin_mul_overflow(a, b, &a) ? INT64_MAX : a; }

j3d_status binding_set(Binding *binding, const Argument *argument, const Scalar *value) {
  const Field *field = &argument->field;
  const int index = index_of(binding, argument);
  REQUIRE(field_allows(field, value), "`%s` is %s, but must be %s", argument->name, FIELD_TEXT(field, value),
          field->expected);
  binding->known |= name_at(index);
  binding->numbers[index] = value->integer;
  if (!field_is_list(field)) {
    memmove(member_of(binding, argument), value, sizeof(int64_t));
    return J3D_OK;
  }
  Scalar list = {.reals.count =
                     value->integers.count}; /* with zeros past its end, since plans are found by bytes */
  binding->numbers[index] = 1;
  binding->numbers[MAX_ARGUMENTS + index] = list.integers.count;
  for (int i = 0; i < list.integers.count; i++)
    if (field->type == FIELD_REALS)
      list.reals.at[i] = value->reals.at[i];
    else
      binding->numbers[index] = times(binding->numbers[index], list.integers.at[i] = value->integers.at[i]);
  memcpy(member_of(binding, argument), &list, field_bytes(field));
  return J3D_OK;
}

j3d_status binding_evaluate(const Binding *binding, const Formula *formula, int64_t *value) {
  return term_evaluate(formula->root, binding->numbers, value) == J3D_OK
             ? J3D_OK
             : FAIL_IN(J3D_ERROR_ARGUMENT, "%s's arguments are too large", binding->op->name);
}

j3d_status binding_default(Binding *binding, Names names) {
  for (int i = 0; (names & ~binding->known) >> i && i < binding->op->argument_count; i++) {
    const Argument *argument = &binding->op->arguments[i];
    if (!(names & ~binding->known & name_at(i)) || !is_number(argument))
      continue;
    Scalar value = argument->constant_default;
    REQUIRE(argument->has_default, "%s needs `%s`: %s", binding->op->name, argument->name,
            argument->field.expected);
    if (argument->computed_default.root) {
      TRY(binding_default(binding, argument->computed_default.names & (name_at(i) - 1)));
      TRY(binding_evaluate(binding, &argument->computed_default, &value.integer));
    }
    TRY(binding_set(binding, argument, &value));
  }
  return J3D_OK;
}

j3d_status binding_check_lengths(const Binding *binding) {
  FOR_EACH_ARGUMENT(argument, binding->op) {
    if (!argument->length.root)
      continue;
    const int64_t length = binding->numbers[MAX_ARGUMENTS + index_of(binding, argument)];
    int64_t wanted;
    TRY(binding_evaluate(binding, &argument->length, &wanted));
    REQUIRE(length == wanted ||
                (!length && argument->has_default && !argument->constant_default.integers.count),
            "`%s` has %" PRId64 " entries, but must have %" PRId64, argument->name, length, wanted);
  }
  return J3D_OK;
}

j3d_status binding_problem(const Binding *binding, Problem *problem) {
  const Operation *operation = &binding->op->declaration->operation;
  Params given = {0};
  for (const Argument *field = binding->op->arguments; given.count < operation->field_count; field++)
    TRY(params_set(&given, field->name, FIELD_TEXT(&field->field, member_of(binding, field))));
  return problem_make(operation, &given, problem);
}

j3d_status binding_allows(const Binding *binding, const Argument *argument, bool *allows) {
  int64_t holds = true;
  if (argument->when.root)
    TRY(binding_evaluate(binding, &argument->when, &holds));
  *allows = holds;
  return J3D_OK;
}

const Argument *binding_lone_unknown(const Binding *binding, Names names) {
  const Argument *lone = NULL;
  for (int i = 0; (names & ~binding->known) >> i; i++)
    if (names & ~binding->known & name_at(i) && is_number(&binding->op->arguments[i])) {
      if (lone)
        return NULL;
      lone = &binding->op->arguments[i];
    }
  return lone;
}

/* A target that it cannot reach shows when the tensor is checked. */
j3d_status binding_solve(Binding *binding, const Argument *unknown, int64_t at_0, int64_t at_1,
                         int64_t target) {
  int64_t rise;
  if (at_0 == at_1 || __builtin_sub_overflow(target, at_0, &rise))
    return J3D_OK;
  return binding_set(binding, unknown, &(Scalar){.integer = at_1 - at_0 == 1 ? rise : rise / (at_1 - at_0)});
}

/* ---- Shapes ---- */

static j3d_status append_axes(const Binding *binding, const Argument *argument, const Axis *axis,
                              Shape *shape) {
  const j3d_integers *list = axis->list < 0 ? NULL : member_of(binding, &binding->op->arguments[axis->list]);
  REQUIRE(shape->rank + (list ? list->count : 1) <= J3D_MAX_RANK, "`%s` would have more than %d axes",
          argument->name, J3D_MAX_RANK);
  if (!list)
    return binding_evaluate(binding, &axis->extent, &shape->extents[shape->rank++]);
  for (int i = 0; i < list->count; i++)
    shape->extents[shape->rank++] = list->at[i];
  return J3D_OK;
}

j3d_status binding_shape(const Binding *binding, const Argument *argument, Shape *shape) {
  const bool has_named_columns = argument->first_column >= 0;
  int64_t dtype, is_there;
  int present = 0;
  shape->rank = shape->first_column = 0;
  shape->row_names = shape->column_names = 0;
  for (int i = 0; i < argument->axis_count; i++) {
    const Axis *axis = &argument->axes[i];
    if (axis->when.root)
      TRY(binding_evaluate(binding, &axis->when, &is_there));
    if (axis->when.root && !is_there)
      continue;
    /* Unless the columns are named, they are the last of several entries. */
    const bool is_column = has_named_columns ? i >= argument->first_column : present++ > 0;
    if (!has_named_columns) {
      shape->row_names |= shape->column_names;
      shape->column_names = 0;
      shape->first_column = shape->rank;
    }
    TRY(append_axes(binding, argument, axis, shape));
    *(is_column ? &shape->column_names : &shape->row_names) |=
        axis->extent.is_linear ? axis->extent.names : 0;
    shape->first_column = is_column ? shape->first_column : shape->rank;
  }
  TRY(binding_evaluate(binding, &argument->dtype, &dtype));
  shape->matrix = (j3d_tensor){.dtype = stored_dtype(dtype), .rows = 1, .cols = 1};
  for (int i = 0; i < shape->rank; i++) {
    int64_t *side = i < shape->first_column ? &shape->matrix.rows : &shape->matrix.cols;
    *side = times(*side, shape->extents[i]);
  }
  return J3D_OK;
}

const char *shape_format(int rank, const int64_t *extents, char text[LINE_BYTES]) {
  format_into(text, LINE_BYTES, "[%s", rank ? "" : "]");
  for (int i = 0; i < rank; i++)
    format_into(text + strlen(text), LINE_BYTES - strlen(text), "%" PRId64 "%s", extents[i],
                i + 1 < rank ? ", " : "]");
  return text;
}
