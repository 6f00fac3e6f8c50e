/* A context and its dispatcher, as a Python object. */
#include "native.h"

PyTypeObject *context_type;

static int raise_kept(void *exception) {
  PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)exception), exception);
  Py_DECREF((PyObject *)exception);
  return -1;
}

static void raise_later(void) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  Py_AddPendingCall(raise_kept, exception);
}

/* The library cannot be told of an exception, such as a warning that is an error. What a signal's handler has
 * raised, as for Ctrl-C, is raised again. */
static void tell(void *listener, const char *method, const char *message, const int64_t *progress) {
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject *result = progress ? PyObject_CallMethod(listener, method, "yLL", message, (long long)progress[0],
                                                    (long long)progress[1])
                              : PyObject_CallMethod(listener, method, "y", message);
  if (!result && (progress || !PyErr_ExceptionMatches(PyExc_Exception)))
    raise_later();
  else if (!result)
    PyErr_WriteUnraisable(listener);
  Py_XDECREF(result);
  PyGILState_Release(state);
}

static void warn(void *self, const char *message) { tell(self, "warn", message, NULL); }
static void log_step(void *self, const char *message) { tell(self, "log", message, NULL); }
static void show_progress(void *self, const char *stage, int64_t done, int64_t total) {
  tell(self, "progress", stage, (int64_t[]){done, total});
}

static j3d_status open_context(Context *self, const j3d_context_options *options) {
  j3d_status status = j3d_context_open(options, &self->context);
  status = status ?: j3d_fault_flag(self->context, &self->fault_flag);
  return status ?: j3d_dispatcher_create(self->context, &self->dispatcher);
}

static int initialise(Context *self, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
  j3d_context_options options = {
      .size = sizeof options, .warn = warn, .progress = show_progress, .user = self};
  int ordinal, logs;
  if (!PyArg_ParseTuple(arguments, "sipp", &options.backend, &ordinal, &options.deterministic, &logs))
    return -1;
  options.device = J3D_DEVICE(ordinal);
  options.log = logs ? log_step : NULL;
  PyThreadState *thread = PyEval_SaveThread();
  const j3d_status status = open_context(self, &options);
  PyEval_RestoreThread(thread);
  if (!succeeded(status)) {
    j3d_context_close(self->context);
    self->context = NULL;
    return -1;
  }
  Py_INCREF(&self->base); /* for the callbacks */
  return 0;
}

static PyObject *check(Context *self, PyObject *address) {
  j3d_stream stream = PyLong_AsVoidPtr(address);
  if (PyErr_Occurred())
    return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  const j3d_status status = j3d_check(self->context, stream);
  PyEval_RestoreThread(thread);
  if (status == J3D_ERROR_DATA)
    return PyErr_Format(data_error, "this or an earlier jit3d call was given bad data: %s", j3d_last_error());
  return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

/* Takes a tuple of (operation, parameters). */
static PyObject *expect(Context *self, PyObject *given) {
  const Py_ssize_t count = PyTuple_Size(given);
  j3d_problem *problems = count < 0 ? NULL : PyMem_Calloc(count + 1, sizeof *problems);
  bool is_read = problems || (count >= 0 && PyErr_NoMemory());
  for (Py_ssize_t i = 0; is_read && i < count; i++)
    is_read =
        PyArg_ParseTuple(PyTuple_GetItem(given, i), "ss", &problems[i].operation, &problems[i].parameters);
  PyThreadState *thread = PyEval_SaveThread();
  const j3d_status status = is_read ? j3d_dispatcher_expect(self->dispatcher, problems, count) : J3D_OK;
  PyEval_RestoreThread(thread);
  PyMem_Free(problems);
  return is_read && succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *has_fault(Context *self, PyObject *Py_UNUSED(nothing)) {
  return PyBool_FromLong(self->context && *self->fault_flag);
}

static PyObject *query(Context *self, PyObject *Py_UNUSED(nothing)) {
  j3d_context_info info = {.size = sizeof info};
  if (!succeeded(j3d_context_query(self->context, &info)))
    return NULL;
  return Py_BuildValue("{sssssLsL}", "backend", info.backend, "target", info.target, "compiled",
                       (long long)info.compiled, "cache_hits", (long long)info.cache_hits);
}

static PyMethodDef METHODS[] = {{"check_stream", METHOD(check), METH_O, NULL},
                                {"expect", METHOD(expect), METH_O, NULL},
                                {"has_fault", METHOD(has_fault), METH_NOARGS, NULL},
                                {"query", METHOD(query), METH_NOARGS, NULL},
                                {0}};

PyType_Spec CONTEXT_SPEC = {"jit3d._native.Context", sizeof(Context), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                            (PyType_Slot[]){{Py_tp_init, initialise}, {Py_tp_methods, METHODS}, {0}}};
