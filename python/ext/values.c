/* Scalars, between Python and j3d_value. The library checks their ranges. */
#include "native.h"

static bool refuse(const Parameter *parameter, PyObject *object, PyObject *type, const char *expected) {
  PyErr_Clear();
  return RAISE(type, "`%U` is %R, but must be %s", parameter->name, object, expected);
}

static bool read_integer(const Parameter *parameter, PyObject *object, int64_t most, int64_t *number) {
  int overflow;
  *number = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (*number == -1 && PyErr_Occurred())
    return refuse(parameter, object, PyExc_TypeError, "an integer");
  return (!overflow && *number <= most && *number >= -most) ||
         refuse(parameter, object, PyExc_ValueError, "nearer to zero");
}

static bool read_real(const Parameter *parameter, PyObject *object, double *number) {
  *number = PyFloat_AsDouble(object);
  return *number != -1 || !PyErr_Occurred() || refuse(parameter, object, PyExc_TypeError, "a number");
}

static bool read_entry(const Parameter *parameter, PyObject *object, j3d_value *value) {
  const j3d_integer at = value->as.integers.count++;
  int64_t number;
  if (parameter->kind == REALS)
    return read_real(parameter, object, &value->as.reals.at[at]);
  if (!read_integer(parameter, object, INT32_MAX, &number))
    return false;
  value->as.integers.at[at] = (int32_t)number;
  return true;
}

/* One number stands for a list of one. */
static bool read_list(const Parameter *parameter, PyObject *object, j3d_value *value) {
  value->as.reals = (j3d_reals){0};
  if (!PySequence_Check(object))
    return read_entry(parameter, object, value);
  const Py_ssize_t count = PySequence_Size(object);
  bool is_read = (count >= 0 && count <= J3D_MAX_AXES) ||
                 refuse(parameter, object, PyExc_ValueError, "a list of at most four numbers");
  for (Py_ssize_t i = 0; is_read && i < count; i++) {
    PyObject *entry = PySequence_GetItem(object, i);
    is_read = entry && read_entry(parameter, entry, value);
    Py_XDECREF(entry);
  }
  return is_read;
}

bool scalar_read(const j3d_op *op, int index, const Parameter *parameter, PyObject *object,
                 j3d_value *value) {
  value->presence = J3D_GIVEN;
  if (!PyLong_CheckExact(object) && PyUnicode_Check(object)) {
    const char *text = PyUnicode_AsUTF8AndSize(object, NULL);
    return text && succeeded(j3d_op_parse(op, index, text, value));
  }
  if (parameter->kind == REAL)
    return read_real(parameter, object, &value->as.real);
  if (parameter->kind != INTEGER)
    return read_list(parameter, object, value);
  if (!PyLong_Check(object) && (value->as.integer = torch_dtype(object)))
    return true;
  return read_integer(parameter, object, INT64_MAX, &value->as.integer);
}

PyObject *tuple_of(const int64_t *numbers, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *number = PyLong_FromLongLong(numbers[i]);
    if (!number || PyTuple_SetItem(tuple, i, number) != 0)
      Py_CLEAR(tuple);
  }
  return tuple;
}

PyObject *scalar_object(Kind kind, const j3d_value *value) {
  static const char *const INTEGER_TUPLES[] = {"()", "(i)", "(ii)", "(iii)", "(iiii)"};
  static const char *const REAL_TUPLES[] = {"()", "(d)", "(dd)", "(ddd)", "(dddd)"};
  const int32_t *integers = value->as.integers.at;
  const double *reals = value->as.reals.at;
  switch (kind) {
  case INTEGER:
    return PyLong_FromLongLong(value->as.integer);
  case REAL:
    return PyFloat_FromDouble(value->as.real);
  case INTEGERS:
    return Py_BuildValue(INTEGER_TUPLES[value->as.integers.count], integers[0], integers[1], integers[2],
                         integers[3]);
  default:
    return Py_BuildValue(REAL_TUPLES[value->as.reals.count], reals[0], reals[1], reals[2], reals[3]);
  }
}
