/* A network and its instances, on torch's tensors, streams and memory. network/_loading.py has the policy. */
#include "native.h"

#include <jit3d/net.h>

enum { MAX_INPUTS = 16, MAX_OUTPUTS = 64, MAX_SIZES = 256 }; /* as a file's are */

PyTypeObject *net_type, *instance_type;

/* ---- The weights ---- */

typedef struct {
  PyObject base;
  const Place *place; /* NULL if the file is only checked */
  int device;
  j3d_net *net;
  j3d_net_info info;
} Net;

static PyObject *create_net(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
  const char *path;
  PyObject *device;
  if (!PyArg_ParseTuple(arguments, "yO", &path, &device))
    return NULL;
  Net *self = (Net *)PyType_GenericAlloc(type, 0);
  if (self && device != Py_None && PyArg_Parse(device, "i", &self->device))
    self->place = torch_place(self->device, torch_is_deterministic() ? DETERMINISTIC : USUAL);
  if (self && !PyErr_Occurred()) {
    self->info.size = sizeof self->info;
    PyThreadState *thread = PyEval_SaveThread();
    const j3d_status status =
        j3d_net_load(self->place ? self->place->context->context : NULL, path, &self->net);
    PyEval_RestoreThread(thread);
    if (succeeded(status ?: j3d_net_query(self->net, &self->info)))
      return &self->base;
  }
  Py_XDECREF((PyObject *)self);
  return NULL;
}

static void destroy_net(Net *self) {
  j3d_net_destroy(self->net);
  PyObject_Free(self);
  Py_DECREF(net_type);
}

static PyObject *description(Net *self, PyObject *Py_UNUSED(nothing)) {
  return PyUnicode_FromString(self->info.description);
}

PyType_Spec NET_SPEC = {
    "jit3d._native.Net", sizeof(Net), 0, Py_TPFLAGS_DEFAULT,
    (PyType_Slot[]){
        {Py_tp_new, create_net},
        {Py_tp_dealloc, destroy_net},
        {Py_tp_methods, (PyMethodDef[]){{"description", METHOD(description), METH_NOARGS, NULL}, {0}}},
        {0}}};

/* ---- An instance ---- */

typedef struct {
  PyObject base;
  Net *net;
  j3d_net_instance *instance;
  PyObject *memory; /* a list of the tensors that hold its arena */
  j3d_net_port inputs[MAX_INPUTS], outputs[MAX_OUTPUTS];
} Instance;

static void *allocate_arena(void *user, size_t bytes) {
  Instance *self = user;
  j3d_array array = {.dtype = J3D_U8, .rank = 1, .shape = {(int64_t)Py_MAX(bytes, 1)}};
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject *tensor = torch_allocate(self->net->place, &array);
  const bool is_kept = tensor && PyList_Append(self->memory, tensor) == 0;
  Py_XDECREF(tensor);
  PyGILState_Release(state);
  return is_kept ? array.data : NULL;
}

static void release_with_instance(void *Py_UNUSED(user), void *Py_UNUSED(memory)) {}

static j3d_status open_instance(Instance *self, const j3d_net_options *options) {
  j3d_status status = j3d_net_instance_create(self->net->net, options, &self->instance);
  for (int i = 0; i < self->net->info.inputs; i++) {
    self->inputs[i].size = sizeof(j3d_net_port);
    status = status ?: j3d_net_input(self->instance, i, &self->inputs[i]);
  }
  for (int i = 0; i < self->net->info.outputs; i++) {
    self->outputs[i].size = sizeof(j3d_net_port);
    status = status ?: j3d_net_output(self->instance, i, &self->outputs[i]);
  }
  return status;
}

static bool read_settings(PyObject *list, j3d_net_setting *settings, int32_t *count) {
  *count = (int32_t)Py_MIN(PyList_Size(list), MAX_SIZES);
  for (int i = 0; i < *count; i++) {
    long long value, expected;
    if (!PyArg_ParseTuple(PyList_GetItem(list, i), "sLL", &settings[i].name, &value, &expected))
      return false;
    settings[i].value = value;
    settings[i].expected = expected;
  }
  return true;
}

static PyObject *create_instance(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
  Net *net;
  PyObject *list;
  j3d_net_setting settings[MAX_SIZES];
  j3d_net_options options = {.size = sizeof options, .settings = settings};
  if (!PyArg_ParseTuple(arguments, "O!O!", net_type, &net, &PyList_Type, &list) ||
      !read_settings(list, settings, &options.setting_count))
    return NULL;
  Instance *self = (Instance *)PyType_GenericAlloc(type, 0);
  if (self && (self->memory = PyList_New(0))) {
    self->net = (Net *)Py_NewRef(&net->base);
    options.allocator = (j3d_allocator){allocate_arena, release_with_instance, self};
    PyThreadState *thread = PyEval_SaveThread();
    const j3d_status status = open_instance(self, &options);
    PyEval_RestoreThread(thread);
    if (succeeded(status))
      return &self->base;
  }
  Py_XDECREF((PyObject *)self);
  return NULL;
}

/* Every frame has been waited for. */
static void destroy_instance(Instance *self) {
  j3d_net_instance_destroy(self->instance);
  Py_XDECREF(self->memory);
  Py_XDECREF((PyObject *)self->net);
  PyObject_Free(self);
  Py_DECREF(instance_type);
}

static PyObject *needed(Instance *self, PyObject *Py_UNUSED(nothing)) {
  PyObject *sizes = PyDict_New();
  for (int i = 0; sizes && i < self->net->info.sizes; i++) {
    j3d_net_size size = {.size = sizeof size};
    PyObject *rows =
        succeeded(j3d_net_size_query(self->instance, i, &size)) ? PyLong_FromLongLong(size.needed) : NULL;
    if (!rows || PyDict_SetItemString(sizes, size.name, rows) != 0)
      Py_CLEAR(sizes);
    Py_XDECREF(rows);
  }
  return sizes;
}

static PyObject *arena_bytes(Instance *self, PyObject *Py_UNUSED(nothing)) {
  size_t bytes;
  return succeeded(j3d_net_arena_bytes(self->instance, &bytes)) ? PyLong_FromSize_t(bytes) : NULL;
}

/* ---- A frame ---- */

static bool fits(const j3d_array *array, const j3d_net_port *port) {
  bool is_alike = array->rank == port->rank;
  for (int axis = port->count >= 0; is_alike && axis < port->rank; axis++)
    is_alike = array->shape[axis] == port->shape[axis];
  return is_alike;
}

static bool refuse_shape(const j3d_array *array, const j3d_net_port *port) {
  const int counted = port->count >= 0;
  PyObject *given = tuple_of(array->shape, array->rank);
  PyObject *wanted = given ? tuple_of(port->shape + counted, port->rank - counted) : NULL;
  if (wanted)
    PyErr_Format(PyExc_ValueError, "`%s` has shape %R, but %s must have shape %R", port->name, given,
                 counted ? "each row" : "it", wanted);
  Py_XDECREF(given);
  Py_XDECREF(wanted);
  return false;
}

static bool is_contiguous(const j3d_array *array) {
  int64_t stride = 1;
  for (int axis = array->rank - 1; axis >= 0; stride *= array->shape[axis--])
    if (array->shape[axis] > 1 && array->strides[axis] != stride)
      return false;
  return true;
}

/* Sets `copy` if the tensor is not contiguous. */
static bool read_input(const Instance *self, int index, PyObject *tensor, j3d_tensor *matrix,
                       PyObject **copy) {
  const j3d_net_port *port = &self->inputs[index];
  j3d_array array;
  int64_t strides[J3D_MAX_RANK];
  int device;
  PyObject *name = PyUnicode_FromString(port->name);
  bool is_read = name && torch_read(name, tensor, &array, strides, &device);
  if (is_read && !is_contiguous(&array))
    is_read = (*copy = PyObject_CallMethod(tensor, "contiguous", NULL)) &&
              torch_read(name, *copy, &array, strides, &device);
  Py_XDECREF(name);
  if (!is_read)
    return false;
  if (device != self->net->device)
    return RAISE(PyExc_ValueError, "`%s` is on another device than the network", port->name);
  if (!fits(&array, port))
    return refuse_shape(&array, port);
  const int leading = array.rank > 1 ? array.rank - 1 : array.rank;
  *matrix =
      (j3d_tensor){array.data, array.dtype, .rows = 1, .cols = array.rank > 1 ? array.shape[leading] : 1};
  for (int axis = 0; axis < leading; axis++)
    matrix->rows *= array.shape[axis];
  return true;
}

static PyObject *allocate_outputs(const Instance *self, j3d_buffer *buffers) {
  PyObject *outputs = PyTuple_New(self->net->info.outputs);
  for (int i = 0; outputs && i < self->net->info.outputs; i++) {
    const j3d_net_port *port = &self->outputs[i];
    j3d_array array = {.dtype = port->dtype, .rank = port->rank};
    memcpy(array.shape, port->shape, sizeof array.shape);
    PyObject *tensor = torch_allocate(self->net->place, &array);
    buffers[i] = (j3d_buffer){array.data, port->bytes};
    if (!tensor || PyTuple_SetItem(outputs, i, tensor) != 0)
      Py_CLEAR(outputs);
  }
  return outputs;
}

static bool keep_rows_in_use(Instance *self, PyObject *outputs) {
  for (int i = 0; i < self->net->info.outputs; i++) {
    j3d_net_port *port = &self->outputs[i];
    if (port->count < 0)
      continue;
    PyObject *rows = succeeded(j3d_net_output(self->instance, i, port))
                         ? PySequence_GetSlice(PyTuple_GetItem(outputs, i), 0, port->rows)
                         : NULL;
    if (!rows || PyTuple_SetItem(outputs, i, rows) != 0)
      return false;
  }
  return true;
}

static PyObject *run_frame(Instance *self, const j3d_tensor *inputs) {
  j3d_buffer buffers[MAX_OUTPUTS];
  PyObject *address = PyObject_CallNoArgs(self->net->place->stream);
  j3d_stream stream = address ? PyLong_AsVoidPtr(address) : NULL;
  PyObject *outputs = address ? allocate_outputs(self, buffers) : NULL;
  Py_XDECREF(address);
  if (!outputs)
    return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  const j3d_status status =
      j3d_net_run(self->instance, inputs, buffers, stream) ?: j3d_net_wait(self->instance, stream);
  PyEval_RestoreThread(thread);
  const bool has_overflowed = status == J3D_ERROR_DATA && j3d_last_cause() == J3D_CAUSE_OVERFLOW;
  if (!has_overflowed && succeeded(status) && keep_rows_in_use(self, outputs))
    return outputs;
  Py_DECREF(outputs);
  return has_overflowed ? Py_NewRef(Py_None) : NULL;
}

static PyObject *run(Instance *self, PyObject *const *tensors, Py_ssize_t count) {
  j3d_tensor inputs[MAX_INPUTS];
  PyObject *copies[MAX_INPUTS] = {0};
  if (count != self->net->info.inputs)
    return PyErr_Format(PyExc_TypeError, "the network takes %d tensors", self->net->info.inputs);
  bool is_read = true;
  for (int i = 0; is_read && i < count; i++)
    is_read = read_input(self, i, tensors[i], &inputs[i], &copies[i]);
  PyObject *outputs = is_read ? run_frame(self, inputs) : NULL;
  for (int i = 0; i < count; i++)
    Py_XDECREF(copies[i]);
  return outputs;
}

static PyMethodDef METHODS[] = {{"run", METHOD(run), METH_FASTCALL, NULL},
                                {"needed", METHOD(needed), METH_NOARGS, NULL},
                                {"arena_bytes", METHOD(arena_bytes), METH_NOARGS, NULL},
                                {0}};

PyType_Spec INSTANCE_SPEC = {
    "jit3d._native.Instance", sizeof(Instance), 0, Py_TPFLAGS_DEFAULT,
    (PyType_Slot[]){
        {Py_tp_new, create_instance}, {Py_tp_dealloc, destroy_instance}, {Py_tp_methods, METHODS}, {0}}};
