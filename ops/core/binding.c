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

j3d_status binding_set_any(Binding *binding, const Argument *argument, const Scalar *value) {
  const Field *field = &argument->field;
  const int index = argument->index;
  REQUIRE(field_allows(field, value), "`%s` is %s, but must be %s", argument->name, FIELD_TEXT(field, value),
          field->expected);
  binding->known |= argument->itself;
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
      binding->numbers[index] =
          saturating_product(binding->numbers[index], list.integers.at[i] = value->integers.at[i]);
  memcpy(member_of(binding, argument), &list, field_bytes(field));
  return J3D_OK;
}

j3d_status binding_default(Binding *binding, Names names) {
  while ((names &= binding->op->numbers & ~binding->known)) {
    const Argument *argument = first_named(binding->op, names);
    Scalar value = argument->constant_default;
    REQUIRE(argument->has_default, "%s needs `%s`: %s", binding->op->name, argument->name,
            argument->field.expected);
    if (argument->computed_default.root) {
      TRY(binding_default(binding, argument->computed_default.names & (argument->itself - 1)));
      TRY(binding_evaluate(binding, &argument->computed_default, &value.integer));
    }
    TRY(binding_set(binding, argument, &value));
  }
  return J3D_OK;
}

j3d_status binding_zero_extents(Binding *binding) {
  for (Names unknown; (unknown = binding->op->extents & ~binding->known);)
    TRY(binding_set(binding, first_named(binding->op, unknown), &(Scalar){0}));
  return J3D_OK;
}

j3d_status binding_check_lengths(const Binding *binding) {
  FOR_EACH_OF(LISTS_OF_A_LENGTH, argument, binding->op) {
    const int64_t length = binding->numbers[MAX_ARGUMENTS + argument->index];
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

j3d_status binding_refuse(const Binding *binding, const Argument *argument) {
  const Names names = argument->when.names;
  const Argument *cause = names && !(names & (names - 1)) ? first_named(binding->op, names) : NULL;
  REQUIRE(cause, "`%s` is given, but `%s` does not hold", argument->name, argument->when.text);
  REQUIRE(is_number(cause),
          is_present(binding, cause) ? "`%s` is given, but so is `%s`" : "`%s` is given, but `%s` is not",
          argument->name, cause->name);
  return FAIL(J3D_ERROR_ARGUMENT, "`%s` is given, but the %s has %s=%s", argument->name,
              cause->offset < PROBLEM_BYTES ? "plan" : "call", cause->name,
              FIELD_TEXT(&cause->field, member_of(binding, cause)));
}

/* A target that it cannot reach shows when the tensor is checked. */
j3d_status binding_solve(Binding *binding, const Argument *unknown, int64_t at_0, int64_t at_1,
                         int64_t target) {
  int64_t rise, step;
  if (__builtin_sub_overflow(target, at_0, &rise) || __builtin_sub_overflow(at_1, at_0, &step) || !step ||
      rise == INT64_MIN)
    return J3D_OK;
  return binding_set(binding, unknown, &(Scalar){.integer = step == 1 ? rise : rise / step});
}

/* ---- Shapes ---- */

j3d_status binding_shape(const Binding *binding, const Argument *argument, Shape *shape) {
  const bool has_named_columns = argument->first_column >= 0;
  int64_t dtype, rows = 1, columns = 1;
  Names row_names = 0, column_names = 0;
  int rank = 0, first_column = 0, present = 0;
  for (int i = 0; i < argument->axis_count; i++) {
    const Axis *axis = &argument->axes[i];
    int64_t is_there = true, extent;
    if (axis->when.root)
      TRY(binding_evaluate(binding, &axis->when, &is_there));
    if (!is_there)
      continue;
    const j3d_integers *list =
        axis->list < 0 ? NULL : member_of(binding, &binding->op->arguments[axis->list]);
    REQUIRE(rank + (list ? list->count : 1) <= J3D_MAX_RANK, "`%s` would have more than %d axes",
            argument->name, J3D_MAX_RANK);
    TRY(binding_evaluate(binding, &axis->extent, &extent));

    /* Unless the columns are named, they are the last of several entries. */
    const bool is_column = has_named_columns ? i >= argument->first_column : present++ > 0;
    if (is_column && !has_named_columns) {
      rows = saturating_product(rows, columns);
      row_names |= column_names;
      columns = 1;
      column_names = 0;
      first_column = rank;
    }
    if (!list)
      shape->extents[rank++] = extent;
    for (int j = 0; list && j < list->count; j++)
      shape->extents[rank++] = list->at[j];
    if (is_column) {
      columns = saturating_product(columns, extent);
      column_names |= axis->solvable;
    } else {
      rows = saturating_product(rows, extent);
      row_names |= axis->solvable;
      first_column = rank;
    }
  }
  TRY(binding_evaluate(binding, &argument->dtype, &dtype));
  shape->rank = rank;
  shape->first_column = first_column;
  shape->matrix = (j3d_tensor){.dtype = stored_dtype(dtype), .rows = rows, .cols = columns};
  shape->row_names = row_names;
  shape->column_names = column_names;
  return J3D_OK;
}

j3d_status binding_result_shape(const Binding *binding, const Argument *argument, Shape *shape) {
  TRY(binding_shape(binding, argument, shape));
  const j3d_tensor *matrix = &shape->matrix;
  const int64_t element = (int64_t)j3d_dtype_bytes(matrix->dtype);
  REQUIRE(element, "`%s` would have no dtype", argument->name);
  for (int axis = 0; axis < shape->rank; axis++)
    REQUIRE(shape->extents[axis] >= 0, "`%s` would have the impossible shape %s", argument->name,
            SHAPE_TEXT(shape->rank, shape->extents));
  REQUIRE(matrix->rows <= INT32_MAX && saturating_product(matrix->cols, element) <= INT32_MAX,
          "`%s` would have the shape %s, which is too large", argument->name,
          SHAPE_TEXT(shape->rank, shape->extents));
  return J3D_OK;
}

const char *shape_format(int rank, const int64_t *extents, char text[LINE_BYTES]) {
  format_into(text, LINE_BYTES, "[%s", rank ? "" : "]");
  for (int i = 0; i < rank; i++)
    format_into(text + strlen(text), LINE_BYTES - strlen(text), "%" PRId64 "%s", extents[i],
                i + 1 < rank ? ", " : "]");
  return text;
}
