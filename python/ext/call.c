/* An operator as a Python function: it reads the arguments, dispatches, and gives the results by name. */
#include "native.h"

#include <structmember.h>
#include <time.h>

enum { MAX_PARAMETERS = 96, UNPLACED = -2 };

typedef struct {
  const j3d_op *op;
  bool runs_on_host;
  PyObject *indices; /* of the parameters, by name */
  int count;
  Parameter parameters[MAX_PARAMETERS];
} Operator;

typedef struct {
  const Operator *op;
  const Place *place;
  int device, placed_by; /* the first tensor's, and its index */
  j3d_request request;
  PyThreadState *thread;
  bool has_blocked, zeroes_buffers;
  PyObject *workspace;
  PyObject *objects[MAX_PARAMETERS]; /* owned: each argument that is no scalar, and each result */
  j3d_value values[MAX_PARAMETERS];
  int64_t strides[MAX_PARAMETERS][J3D_MAX_RANK];
  int64_t allocated_rows[MAX_PARAMETERS];
} Call;

/* ---- The state behind a handle. It serves one context and stream, so that its users stay in order. ---- */

typedef struct {
  PyObject base;
  const Place *place;
  j3d_stream stream;
  PyObject *buffers, *extensions, *scratch; /* that it points into */
  bool is_in_use;                           /* by a call, which may let other threads run */
  j3d_handle handle;
} State;

PyTypeObject *state_type;

static void destroy_state(State *self) {
  Py_XDECREF(self->buffers);
  Py_XDECREF(self->extensions);
  Py_XDECREF(self->scratch);
  PyObject_Free(self);
  Py_DECREF(state_type);
}

PyType_Spec STATE_SPEC = {
    "jit3d._native.State", sizeof(State), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    (PyType_Slot[]){
        {Py_tp_dealloc, destroy_state},
        {Py_tp_members, (PyMemberDef[]){{"buffers", T_OBJECT, offsetof(State, buffers), 0, NULL}, {0}}},
        {0}}};

static bool serves(const Call *call, PyObject *object) {
  const State *state = (const State *)object;
  return Py_IS_TYPE(object, state_type) && state->place == call->place &&
         state->stream == call->request.stream;
}

/* Replaces a Handle by its state, which it builds again if that is of no use here. */
static bool read_handle(Call *call, int index, PlaceKind kind) {
  static PyObject *attribute;
  attribute = attribute ?: PyUnicode_InternFromString("state");
  PyObject *handle = call->objects[index], *name = call->op->parameters[index].name;
  PyObject *state = attribute ? PyObject_GetAttr(handle, attribute) : NULL;
  if (!state)
    return PyErr_Clear(), RAISE(PyExc_TypeError, "`%U` is %R, but must be a handle", name, handle);
  if (!serves(call, state)) {
    Py_DECREF(state);
    if (!(state = PyObject_CallMethod(handle, "rebuild", "i", kind == DETERMINISTIC)))
      return false;
  }
  call->objects[index] = state;
  Py_DECREF(handle);
  if (!serves(call, state))
    return RAISE(PyExc_ValueError, "`%U` is on another device than the tensors", name);
  call->values[index].as.handle = &((State *)state)->handle;
  return true;
}

/* ---- Arguments ---- */

static bool read_tensor(Call *call, int index, PyObject *tensor, j3d_array *array) {
  const Parameter *parameters = call->op->parameters;
  int device;
  if (!torch_read(parameters[index].name, tensor, array, call->strides[index], &device))
    return false;
  if (call->device == UNPLACED) {
    call->device = device;
    call->placed_by = index;
  }
  return device == call->device || RAISE(PyExc_ValueError, "`%U` is on another device than `%U`",
                                         parameters[index].name, parameters[call->placed_by].name);
}

/* A contiguous tensor of any shape, as one column. */
static bool read_column(Call *call, int index, PyObject *tensor, j3d_tensor *column) {
  j3d_array array;
  if (!read_tensor(call, index, tensor, &array))
    return false;
  bool is_contiguous = true;
  *column = (j3d_tensor){array.data, array.dtype, .rows = 1, .cols = 1};
  for (int axis = Py_MIN(array.rank, J3D_MAX_RANK) - 1; axis >= 0; column->rows *= array.shape[axis--])
    is_contiguous &= array.shape[axis] == 1 || array.strides[axis] == column->rows;
  return (array.rank <= J3D_MAX_RANK && (is_contiguous || !column->rows)) ||
         RAISE(PyExc_ValueError, "`%U` must be contiguous", call->op->parameters[index].name);
}

static bool read_buffer(Call *call, int index) {
  j3d_tensor column;
  if (!read_column(call, index, call->objects[index], &column))
    return false;
  call->values[index].as.buffer = (j3d_buffer){column.data, column.rows * j3d_dtype_bytes(column.dtype)};
  return true;
}

/* The items are described in a bytes object, which takes the list's place and keeps them alive. */
static bool read_list(Call *call, int index) {
  PyObject *items = PySequence_Tuple(call->objects[index]);
  const Py_ssize_t count = items ? PyTuple_Size(items) : 0;
  PyObject *memory = items ? PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(j3d_tensor)) : NULL;
  Py_DECREF(call->objects[index]);
  if (!(call->objects[index] = Py_BuildValue("NN", items, memory)))
    return false;
  j3d_tensor *columns = (j3d_tensor *)PyBytes_AsString(memory);
  call->values[index].as.list = (j3d_tensor_list){columns, count};
  for (Py_ssize_t i = 0; i < count; i++)
    if (!read_column(call, index, PyTuple_GetItem(items, i), &columns[i]))
      return false;
  return true;
}

/* With no memory, a tensor is its dtype and then its extents, and a buffer is one of bytes. */
static bool read_shape(Call *call, int index) {
  j3d_array array = {0};
  long long *at = (long long *)array.shape;
  if (!PyArg_ParseTuple(call->objects[index], "i|LLLLLLLL", &array.dtype, at, at + 1, at + 2, at + 3, at + 4,
                        at + 5, at + 6, at + 7))
    return false;
  array.rank = (int32_t)PyTuple_Size(call->objects[index]) - 1;
  call->values[index].as.array = array;
  if (call->op->parameters[index].kind == BUFFER)
    call->values[index].as.buffer = (j3d_buffer){NULL, array.shape[0]};
  return true;
}

static bool read_argument(Call *call, int index, PyObject *object) {
  const Parameter *parameter = &call->op->parameters[index];
  j3d_value *value = &call->values[index];
  if (object == Py_None)
    return true;
  if (parameter->kind < TENSOR)
    return scalar_read(call->op->op, index, parameter, object, value);
  if (!parameter->is_read && parameter->kind != LIST) {
    value->presence = object == Py_True ? J3D_WANTED : J3D_ABSENT;
    return PyBool_Check(object) ||
           RAISE(PyExc_TypeError, "`%U` is a result: give True to get it", parameter->name);
  }
  value->presence = J3D_GIVEN;
  call->objects[index] = Py_NewRef(object);
  return call->request.mode == J3D_DISPATCH_SHAPES ? read_shape(call, index)
         : parameter->kind == TENSOR               ? read_tensor(call, index, object, &value->as.array)
         : parameter->kind == BUFFER               ? read_buffer(call, index)
                                                   : parameter->kind == HANDLE || read_list(call, index);
}

/* A name that the operator lacks is passed over, so that one dictionary can serve several. */
static bool read_arguments(Call *call, PyObject *arguments) {
  PyObject *name, *object;
  for (Py_ssize_t at = 0; PyDict_Next(arguments, &at, &name, &object);) {
    PyObject *index = PyDict_GetItem(call->op->indices, name);
    if (index && !read_argument(call, (int)PyLong_AsLong(index), object))
      return false;
  }
  return true;
}

/* ---- Dispatching ---- */

static PyObject *allocate_bytes(const Place *place, j3d_buffer *buffer) {
  j3d_array array = {.dtype = J3D_U8, .rank = 1, .shape = {(int64_t)buffer->bytes}};
  PyObject *tensor = torch_allocate(place, &array);
  buffer->data = array.data;
  return tensor;
}

static PyObject *allocate_state(const Call *call, j3d_value *value) {
  State *state = (State *)PyType_GenericAlloc(state_type, 0);
  if (state) {
    state->place = call->place;
    state->stream = call->request.stream;
    value->as.handle = &state->handle;
  }
  return (PyObject *)state;
}

static int64_t rows_of(Kind kind, const j3d_value *value) {
  return kind == BUFFER ? (int64_t)value->as.buffer.bytes : kind == TENSOR ? value->as.array.shape[0] : 0;
}

static j3d_status allocate(void *user, int32_t index, j3d_value *value) {
  Call *call = user;
  const Kind kind = index == J3D_WORKSPACE ? BUFFER : call->op->parameters[index].kind;
  PyObject **object = index == J3D_WORKSPACE ? &call->workspace : &call->objects[index];
  Py_CLEAR(*object);
  *object = kind == BUFFER   ? allocate_bytes(call->place, &value->as.buffer)
            : kind == TENSOR ? torch_allocate(call->place, &value->as.array)
            : kind == HANDLE
                ? allocate_state(call, value)
                : PyErr_Format(PyExc_TypeError, "`%U` must be given", call->op->parameters[index].name);
  if (index != J3D_WORKSPACE)
    call->allocated_rows[index] = rows_of(kind, value);
  if (index != J3D_WORKSPACE && kind == BUFFER && call->zeroes_buffers && *object) {
    PyObject *unwritten = *object;
    *object = PyObject_CallMethod(unwritten, "zero_", NULL);
    Py_DECREF(unwritten);
  }
  return *object ? J3D_OK : J3D_ERROR_MEMORY;
}

/* It may come while the call waits, and so without the interpreter's lock. */
static j3d_status extend(j3d_handle *handle, j3d_buffer *buffer, int32_t is_scratch) {
  State *state = (State *)((char *)handle - offsetof(State, handle));
  const PyGILState_STATE lock = PyGILState_Ensure();
  Py_CLEAR(state->scratch);
  buffer->data = NULL;
  PyObject *tensor = buffer->bytes ? allocate_bytes(state->place, buffer) : Py_NewRef(Py_None);
  bool is_kept = tensor;
  if (is_scratch) {
    state->scratch = tensor;
  } else if (tensor) {
    state->extensions = state->extensions ?: PyList_New(0);
    is_kept = state->extensions && PyList_Append(state->extensions, tensor) == 0;
    Py_DECREF(tensor);
  }
  PyGILState_Release(lock);
  return is_kept ? J3D_OK : J3D_ERROR_MEMORY;
}

static void block(void *user, int32_t is_blocking) {
  Call *call = user;
  call->has_blocked = true;
  if (is_blocking)
    call->thread = PyEval_SaveThread();
  else
    PyEval_RestoreThread(call->thread);
}

/* A tensor is copied only once the library has said that no kernel can follow its strides. */
static bool dispatch(Call *call, j3d_dispatcher *dispatcher) {
  for (;;) {
    const j3d_status status = j3d_dispatch(dispatcher, &call->request);
    const int index = call->request.culprit;
    if (status != J3D_ERROR_ARGUMENT || j3d_last_cause() != J3D_CAUSE_LAYOUT ||
        call->op->parameters[index].is_written || !call->values[index].as.array.strides)
      return succeeded(status);
    PyObject *copy = PyObject_CallMethod(call->objects[index], "contiguous", NULL);
    Py_DECREF(call->objects[index]);
    if (!(call->objects[index] = copy) || !read_tensor(call, index, copy, &call->values[index].as.array))
      return false;
    call->values[index].as.array.strides = NULL;
  }
}

/* Raises for the bad data that a kernel has met so far, at no cost if there is none. */
static bool poll(const Place *place) {
  if (!place->context || !*place->context->fault_flag)
    return true;
  PyObject *result = PyObject_CallNoArgs(place->poll);
  Py_XDECREF(result);
  return result;
}

static bool find_stream(Call *call) {
  PyObject *stream = PyObject_CallNoArgs(call->place->stream);
  call->request.stream = stream ? PyLong_AsVoidPtr(stream) : NULL;
  Py_XDECREF(stream);
  return stream;
}

/* A call that has no tensors runs where its handle was made. */
static bool place_by_handle(Call *call) {
  for (int i = 0; i < call->op->count && call->device == UNPLACED; i++)
    if (call->op->parameters[i].kind == HANDLE && call->objects[i]) {
      PyObject *tensor = PyObject_GetAttrString(call->objects[i], "source");
      const bool is_read = tensor && read_tensor(call, i, tensor, &(j3d_array){0});
      Py_XDECREF(tensor);
      return is_read;
    }
  return call->device != UNPLACED ||
         RAISE(PyExc_ValueError, "no tensor is given, so the device is not known");
}

static State *given_state(const Call *call, int index) {
  const Parameter *parameter = &call->op->parameters[index];
  return parameter->kind == HANDLE && parameter->is_read ? (State *)call->objects[index] : NULL;
}

/* A call adds to its handles, so threads take turns with them. */
static bool dispatch_in_turn(Call *call, j3d_dispatcher *dispatcher) {
  State *states[MAX_PARAMETERS];
  int count = 0;
  for (int i = 0; i < call->op->count; i++)
    count += (states[count] = given_state(call, i)) != NULL;
  for (int i = 0; i < count; i++)
    if (states[i]->is_in_use) {
      PyThreadState *thread = PyEval_SaveThread();
      nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
      PyEval_RestoreThread(thread);
      i = -1;
    }
  for (int i = 0; i < count; i++)
    states[i]->is_in_use = true;
  const bool has_run = dispatch(call, dispatcher);
  for (int i = 0; i < count; i++)
    states[i]->is_in_use = false;
  return has_run;
}

static bool run_in_torch(Call *call, PyObject *deterministic) {
  if (!place_by_handle(call))
    return false;
  const bool is_deterministic =
      deterministic == Py_None ? torch_is_deterministic() : PyObject_IsTrue(deterministic);
  const PlaceKind kind = call->device == ON_CPU && call->op->runs_on_host ? PLAIN_C
                         : is_deterministic                               ? DETERMINISTIC
                                                                          : USUAL;
  if (!(call->place = torch_place(call->device, kind)) || !poll(call->place) || !find_stream(call))
    return false;
  for (int i = 0; i < call->op->count; i++)
    if (call->op->parameters[i].kind == HANDLE && call->objects[i] && !read_handle(call, i, kind))
      return false;
  call->request.extend = extend;
  call->request.mode = kind == PLAIN_C ? J3D_DISPATCH_HOST : J3D_DISPATCH_EXACT;
  return dispatch_in_turn(call, kind == PLAIN_C ? NULL : call->place->context->dispatcher) &&
         (!call->has_blocked || poll(call->place));
}

/* ---- Results ---- */

static PyObject *shape_object(Kind kind, const j3d_value *value) {
  const j3d_array *array = &value->as.array;
  return kind == BUFFER ? Py_BuildValue("i(n)", J3D_U8, (Py_ssize_t)value->as.buffer.bytes)
                        : Py_BuildValue("iN", array->dtype, tuple_of(array->shape, array->rank));
}

static PyObject *result_object(const Call *call, int index) {
  const Kind kind = call->op->parameters[index].kind;
  const j3d_value *value = &call->values[index];
  if (kind < TENSOR)
    return scalar_object(kind, value);
  if (call->request.mode == J3D_DISPATCH_SHAPES)
    return shape_object(kind, value);
  const int64_t rows = rows_of(kind, value);
  return rows == call->allocated_rows[index] ? Py_NewRef(call->objects[index])
                                             : PySequence_GetSlice(call->objects[index], 0, rows);
}

static PyObject *results_of(const Call *call, bool with_scalars) {
  PyObject *results = PyDict_New();
  for (int i = 0; results && i < call->op->count; i++) {
    const Parameter *parameter = &call->op->parameters[i];
    const bool is_result =
        parameter->kind < TENSOR ? with_scalars : !parameter->is_read && parameter->kind != LIST;
    if (!is_result || call->values[i].presence != J3D_GIVEN)
      continue;
    PyObject *result = result_object(call, i);
    if (!result || PyDict_SetItem(results, parameter->name, result) != 0)
      Py_CLEAR(results);
    Py_XDECREF(result);
  }
  return results;
}

/* ---- The functions ---- */

/* `call` is too large to zero. */
static void open_call(Call *call, PyObject *capsule, j3d_dispatch_mode mode) {
  call->op = PyCapsule_GetPointer(capsule, NULL);
  call->device = UNPLACED;
  call->request =
      (j3d_request){sizeof(j3d_request), call->op->op, call->values, .mode = mode, allocate, block, call};
  call->has_blocked = call->zeroes_buffers = false;
  call->workspace = NULL;
  for (int i = 0; i < call->op->count; i++) {
    call->objects[i] = NULL;
    call->values[i].presence = J3D_ABSENT;
  }
}

static PyObject *close_call(Call *call, PyObject *results) {
  for (int i = 0; i < call->op->count; i++)
    Py_XDECREF(call->objects[i]);
  Py_XDECREF(call->workspace);
  return results;
}

/* (arguments, with_scalars=False, deterministic=None, zeroes_buffers=False) */
static PyObject *launch(PyObject *capsule, PyObject *const *given, Py_ssize_t count) {
  Call call;
  if (count < 1 || count > 4 || !PyDict_Check(given[0]))
    return PyErr_Format(PyExc_TypeError, "an operator takes a dictionary of arguments");
  open_call(&call, capsule, J3D_DISPATCH_EXACT);
  call.zeroes_buffers = count > 3 && given[3] == Py_True;
  const bool has_run = read_arguments(&call, given[0]) && run_in_torch(&call, count > 2 ? given[2] : Py_None);
  return close_call(&call, has_run ? results_of(&call, count > 1 && given[1] == Py_True) : NULL);
}

/* (context, arguments) */
static PyObject *measure(PyObject *capsule, PyObject *given) {
  Call call;
  Context *context;
  PyObject *arguments;
  if (!PyArg_ParseTuple(given, "O!O!", context_type, &context, &PyDict_Type, &arguments))
    return NULL;
  open_call(&call, capsule, J3D_DISPATCH_SHAPES);
  if (!read_arguments(&call, arguments) || !dispatch(&call, context->dispatcher))
    return close_call(&call, NULL);
  return close_call(&call,
                    Py_BuildValue("Nn", results_of(&call, true), (Py_ssize_t)call.request.workspace_bytes));
}

/* The operator lasts as long as the process, and so do the objects that describe it. */
PyObject *bind(PyObject *Py_UNUSED(module), PyObject *arguments) {
  static PyMethodDef methods[] = {{"launch", METHOD(launch), METH_FASTCALL, NULL},
                                  {"measure", measure, METH_VARARGS, NULL}};
  Operator op = {0};
  const char *name;
  int runs_on_host;
  PyObject *parameters;
  if (!PyArg_ParseTuple(arguments, "spO!O!", &name, &runs_on_host, &PyDict_Type, &op.indices, &PyTuple_Type,
                        &parameters) ||
      !succeeded(j3d_op_find(name, &op.op)))
    return NULL;
  op.runs_on_host = runs_on_host;
  op.count = (int)Py_MIN(PyTuple_Size(parameters), MAX_PARAMETERS);
  for (int i = 0, is_read, is_written; i < op.count; i++) {
    Parameter *parameter = &op.parameters[i];
    if (!PyArg_ParseTuple(PyTuple_GetItem(parameters, i), "Uipp", &parameter->name, &parameter->kind,
                          &is_read, &is_written))
      return NULL;
    parameter->is_read = is_read;
    parameter->is_written = is_written;
  }
  Operator *kept = PyMem_Malloc(sizeof op);
  PyObject *capsule = kept ? PyCapsule_New(memcpy(kept, &op, sizeof op), NULL, NULL) : PyErr_NoMemory();
  Py_INCREF(arguments);
  return capsule ? Py_BuildValue("NN", PyCFunction_New(&methods[0], capsule),
                                 PyCFunction_New(&methods[1], capsule))
                 : NULL;
}
