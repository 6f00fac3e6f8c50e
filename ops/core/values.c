/* From a list of values, with tensors of any rank, to an operator's structs. */
#include <string.h>

#include "base/spelling.h"
#include "ops/core/binding.h"

j3d_status j3d_op_parse(const j3d_op *op, int32_t index, const char *text, j3d_value *value) {
  REQUIRE_POINTER(op);
  REQUIRE_POINTER(text);
  REQUIRE_POINTER(value);
  REQUIRE(index >= 0 && index < op->argument_count && is_number(&op->arguments[index]),
          "argument %d of %s is no scalar", index, op->name);
  const Field *field = &op->arguments[index].field;
  Scalar scalar;
  if (!field_parse(field, text, &scalar) || !field_allows(field, &scalar)) {
    set_message("`%s` is '%.100s', but must be %s", field->name, text, field->expected);
    suggest_nearest(text, field->word_count ? field->expected : "");
    return J3D_ERROR_ARGUMENT;
  }
  value->presence = J3D_GIVEN;
  memcpy(&value->as, &scalar, sizeof scalar);
  return J3D_OK;
}

/* ---- Inferring ---- */

/* The axes that the tensor has in this call. */
typedef struct {
  const Axis *at[J3D_MAX_RANK];
  int count;
} Axes;

static j3d_status list_axes(Binding *binding, const Argument *argument, Axes *axes) {
  axes->count = 0;
  for (const Axis *axis = argument->axes; axis < argument->axes + argument->axis_count; axis++) {
    int64_t is_there = true;
    if (axis->when.root) {
      TRY(binding_default(binding, axis->when.names));
      TRY(binding_evaluate(binding, &axis->when, &is_there));
    }
    if (is_there)
      axes->at[axes->count++] = axis;
  }
  return J3D_OK;
}

static j3d_status refuse_rank(const Argument *argument, const Axes *axes, const j3d_array *array) {
  char declared[LINE_BYTES] = "";
  for (int i = 0; i < axes->count; i++) {
    const char *text = axes->at[i]->extent.text, *end = strstr(text, " if ");
    format_into(declared + strlen(declared), sizeof declared - strlen(declared), "%s%.*s%s", i ? ", " : "",
                (int)(end ? end - text : LINE_BYTES), text, axes->at[i]->list < 0 ? "" : "...");
  }
  return FAIL(J3D_ERROR_ARGUMENT, "`%s` has shape %s, but must be [%s]", argument->name,
              SHAPE_TEXT(array->rank, array->shape), declared);
}

static j3d_status infer_from_extent(Binding *binding, const Axis *axis, int64_t extent) {
  const Argument *unknown = binding_lone_unknown(binding, axis->solvable);
  if (!unknown || unknown->field.type != FIELD_INTEGER)
    return J3D_OK;
  int64_t at[2], *number = &binding->numbers[unknown->index];
  for (*number = 1; *number >= 0; --*number)
    TRY(binding_evaluate(binding, &axis->extent, &at[*number]));
  *number = 0;
  return binding_solve(binding, unknown, at[0], at[1], extent);
}

static j3d_status infer_list(Binding *binding, const Argument *list, const int64_t *extents, int count) {
  Scalar value = {.integers.count = count};
  for (int i = 0; i < count; i++)
    value.integers.at[i] = (int32_t)min_i64(extents[i], INT32_MAX);
  TRY(binding_set(binding, list, &value));
  const Argument *length = list->length.root && list->length.root->kind == TERM_VARIABLE
                               ? binding_lone_unknown(binding, list->length.names)
                               : NULL;
  return length && length->field.type == FIELD_INTEGER
             ? binding_set(binding, length, &(Scalar){.integer = count})
             : J3D_OK;
}

/* A list that is not known takes the axes that the others leave. */
static j3d_status infer_from_shape(Binding *binding, const Argument *argument, const j3d_array *array) {
  const Argument *arguments = binding->op->arguments;
  Axes axes;
  int spare = array->rank, open_list = -1;
  TRY(list_axes(binding, argument, &axes));
  for (int i = 0; i < axes.count; i++)
    if (axes.at[i]->list < 0)
      spare--;
    else if (open_list >= 0 || is_known(binding, &arguments[axes.at[i]->list]))
      spare -= (int)binding->numbers[MAX_ARGUMENTS + axes.at[i]->list];
    else
      open_list = i;
  if (open_list < 0 ? spare != 0 : spare < 1 || spare > J3D_MAX_AXES)
    return refuse_rank(argument, &axes, array);

  const int64_t *extent = array->shape;
  for (int i = 0; i < axes.count; i++) {
    const int list = axes.at[i]->list;
    if ((i == open_list ? infer_list(binding, &arguments[list], extent, spare)
         : list < 0     ? infer_from_extent(binding, axes.at[i], *extent)
                        : J3D_OK) != J3D_OK)
      return FAIL_IN(J3D_ERROR_ARGUMENT, "`%s` has shape %s", argument->name,
                     SHAPE_TEXT(array->rank, array->shape));
    extent += list < 0 ? 1 : binding->numbers[MAX_ARGUMENTS + list];
  }
  return J3D_OK;
}

static j3d_status infer_dtype(Binding *binding, const Argument *argument, j3d_dtype dtype) {
  const Argument *unknown = argument->dtype.root->kind == TERM_VARIABLE
                                ? binding_lone_unknown(binding, argument->dtype.names)
                                : NULL;
  if (!unknown || binding_set(binding, unknown, &(Scalar){.integer = dtype}) == J3D_OK)
    return J3D_OK;
  return FAIL_FOR(J3D_CAUSE_DTYPE, J3D_ERROR_ARGUMENT, "`%s` has dtype %s, but must be %s", argument->name,
                  j3d_dtype_name(dtype), unknown->field.expected);
}

static j3d_status infer(Binding *binding, const Argument *argument, const j3d_value *value) {
  if (argument->kind == TENSOR_LIST && value->as.list.count > 0 && value->as.list.items)
    return infer_dtype(binding, argument, value->as.list.items->dtype);
  if (argument->kind != TENSOR)
    return J3D_OK;
  REQUIRE(value->as.array.rank >= 0 && value->as.array.rank <= J3D_MAX_RANK, "`%s` has %d axes",
          argument->name, value->as.array.rank);
  if (!(argument->direction & IN))
    return J3D_OK;
  TRY(infer_dtype(binding, argument, value->as.array.dtype));
  return infer_from_shape(binding, argument, &value->as.array);
}

j3d_status binding_read_scalars(Binding *binding, const Operator *op, const j3d_value *values) {
  binding_open(binding, op);
  FOR_EACH_OF(NUMBER_ARGUMENTS, argument, op)
    if (values[argument->index].presence == J3D_GIVEN)
      TRY(binding_set(binding, argument, (const Scalar *)&values[argument->index].as));
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, op) {
    const j3d_presence presence = values[argument->index].presence;
    REQUIRE(presence == J3D_GIVEN || argument->direction == OUT || argument->is_optional ||
                argument->when.root,
            "%s needs `%s`", op->name, argument->name);
    binding->numbers[argument->index] =
        presence == J3D_GIVEN || (argument->direction == OUT && presence == J3D_WANTED);
  }
  FOR_EACH_OF(MEMORY_ARGUMENTS, argument, op)
    if (values[argument->index].presence == J3D_GIVEN)
      TRY(infer(binding, argument, &values[argument->index]));
  TRY(binding_zero_extents(binding));
  TRY(binding_default(binding, op->growth.argument < 0 ? ~(Names)0 : ~name_at(op->growth.argument)));
  return binding_check_lengths(binding);
}

/* ---- Taking ---- */

/* The row stride at which the array is that matrix, or -1. Axes of one element have no stride to speak of. */
static int64_t row_stride_of(const j3d_array *array, const Shape *shape) {
  int64_t next = 1, row_stride = 0;
  if (!array->strides || !shape->matrix.rows || !shape->matrix.cols)
    return 0;
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    if (array->shape[axis] == 1)
      continue;
    if (axis < shape->first_column && !row_stride && array->strides[axis] >= next)
      next = row_stride = array->strides[axis];
    if (array->strides[axis] != next || __builtin_mul_overflow(next, array->shape[axis], &next))
      return -1;
  }
  const bool is_near = row_stride <= INT32_MAX / (int64_t)j3d_dtype_bytes(array->dtype);
  return row_stride == shape->matrix.cols ? 0 : is_near ? row_stride : -1;
}

static j3d_status read_array(const Binding *binding, const Argument *argument, const j3d_array *array) {
  j3d_tensor *tensor = member_of(binding, argument);
  Shape shape;
  TRY(binding_shape(binding, argument, &shape));
  *tensor = shape.matrix;
  tensor->dtype = array->dtype;
  TRY(tensor_check_shape(argument->name, tensor, &shape.matrix));
  REQUIRE(array->rank == shape.rank &&
              !memcmp(array->shape, shape.extents, shape.rank * sizeof *shape.extents),
          "`%s` has shape %s, but must be %s", argument->name, SHAPE_TEXT(array->rank, array->shape),
          SHAPE_TEXT(shape.rank, shape.extents));
  tensor->data = array->data;
  tensor->device_rows = array->device_rows;
  tensor->row_stride = row_stride_of(array, &shape);
  if (tensor->row_stride < 0 || (tensor->row_stride && argument->is_dense))
    return FAIL_FOR(J3D_CAUSE_LAYOUT, J3D_ERROR_ARGUMENT,
                    "`%s` has the strides %s, which no kernel can follow", argument->name,
                    SHAPE_TEXT(array->rank, array->strides));
  return J3D_OK;
}

j3d_status binding_read_memory(Binding *binding, const Argument *argument, const j3d_value *value) {
  void *member = member_of(binding, argument);
  if (argument->kind == TENSOR)
    return read_array(binding, argument, &value->as.array);
  REQUIRE(argument->kind != HANDLE || value->as.handle, "`%s` is NULL", argument->name);
  memcpy(member, &value->as, argument->kind == HANDLE ? sizeof(void *) : sizeof(j3d_buffer));
  _Static_assert(sizeof(j3d_buffer) == sizeof(j3d_tensor_list), "either is copied above");
  return J3D_OK;
}
