/* The module's functions and exceptions. python/jit3d/_native.pyi describes them. */
#include "native.h"

#include <dlfcn.h>

#include <jit3d/operation.h>

static PyObject *error, *out_of_memory, *unavailable;

PyObject *data_error;

static PyObject *exception_for(j3d_status status) {
  if (status == J3D_ERROR_ARGUMENT && j3d_last_cause() == J3D_CAUSE_DTYPE)
    return PyExc_TypeError;
  if (status == J3D_ERROR_ARGUMENT || status == J3D_ERROR_DATA)
    return status == J3D_ERROR_DATA ? data_error : PyExc_ValueError;
  return status == J3D_ERROR_MEMORY ? out_of_memory : status == J3D_ERROR_UNAVAILABLE ? unavailable : error;
}

bool succeeded(j3d_status status) {
  if (status != J3D_OK && !PyErr_Occurred()) /* or else a callback has raised */
    PyErr_Format(exception_for(status), "%s", j3d_last_error());
  return status == J3D_OK;
}

static j3d_status append_text(void *list, const char *text) {
  PyObject *item = PyUnicode_FromString(text);
  const bool is_appended = item && PyList_Append(list, item) == 0;
  Py_XDECREF(item);
  return is_appended ? J3D_OK : J3D_ERROR_MEMORY;
}

static j3d_status append_description(void *list, const char *name) {
  const j3d_op *op;
  return j3d_op_find(name, &op) ?: j3d_op_describe(op, append_text, list);
}

static PyObject *describe_operators(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
  PyObject *list = PyList_New(0);
  if (list && !succeeded(j3d_ops(append_description, list)))
    Py_CLEAR(list);
  return list;
}

static PyObject *load_plugin(PyObject *Py_UNUSED(module), PyObject *arguments) {
  const char *path;
  if (!PyArg_ParseTuple(arguments, "y", &path))
    return NULL;
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return PyErr_Format(error, "%s", dlerror());
  j3d_status (*register_operations)(void) = (j3d_status(*)(void))dlsym(library, "jit3d_plugin");
  if (!register_operations)
    return PyErr_Format(error, "%s exports no jit3d_plugin; define it as jit3d/operation.h declares it",
                        path);
  return succeeded(register_operations()) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef FUNCTIONS[] = {{"describe_operators", describe_operators, METH_NOARGS, NULL},
                                  {"load_plugin", load_plugin, METH_VARARGS, NULL},
                                  {"bind", bind, METH_VARARGS, NULL},
                                  {"use_torch", use_torch, METH_VARARGS, NULL},
                                  {"forget_places", forget_places, METH_NOARGS, NULL},
                                  {"xla_handler", xla_handler, METH_NOARGS, NULL},
                                  {"xla_serve", xla_serve, METH_VARARGS, NULL},
                                  {0}};

static bool add_exceptions(PyObject *module) {
  error = PyErr_NewExceptionWithDoc(
      "jit3d.Error", "A failure that is not the arguments' fault, such as a missing driver or compiler.",
      PyExc_RuntimeError, NULL);
  PyObject *bases = error ? PyTuple_Pack(2, error, PyExc_MemoryError) : NULL;
  if (!bases)
    return false;
  out_of_memory = PyErr_NewExceptionWithDoc("jit3d.OutOfMemoryError",
                                            "The library ran out of host or device memory.", bases, NULL);
  Py_DECREF(bases);
  unavailable =
      PyErr_NewExceptionWithDoc("jit3d._native.UnavailableError",
                                "A driver, a compiler or a frozen cache's kernel is missing.", error, NULL);
  data_error = PyErr_NewExceptionWithDoc("jit3d._native.DataError", "A kernel was given bad data.",
                                         PyExc_ValueError, NULL);
  return PyModule_AddObjectRef(module, "Error", error) == 0 &&
         PyModule_AddObjectRef(module, "DataError", data_error) == 0 &&
         PyModule_AddObjectRef(module, "UnavailableError", unavailable) == 0 &&
         PyModule_AddObjectRef(module, "OutOfMemoryError", out_of_memory) == 0;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
  return (*type = (PyTypeObject *)PyType_FromSpec(spec)) && PyModule_AddType(module, *type) == 0;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "jit3d._native", .m_size = -1, FUNCTIONS};
  PyObject *module = PyModule_Create(&definition);
  if (module && !(add_exceptions(module) && add_type(module, &CONTEXT_SPEC, &context_type) &&
                  add_type(module, &STATE_SPEC, &state_type) && add_type(module, &NET_SPEC, &net_type) &&
                  add_type(module, &INSTANCE_SPEC, &instance_type) &&
                  PyModule_AddStringConstant(module, "version", j3d_version()) == 0))
    Py_CLEAR(module);
  return module;
}
