/* jit3d._native: j3d_dispatch as Python functions. It keeps to the stable ABI, and links to no framework.
 * What fails here returns false or NULL with an exception set. */
#pragma once

#define Py_LIMITED_API 0x030a0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

#include <jit3d/op.h>

#define RAISE(type, ...) (PyErr_Format(type, __VA_ARGS__), false)
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* ---- module.c ---- */

extern PyObject *data_error; /* a ValueError */

/* Raises the exception for any status but J3D_OK. */
bool succeeded(j3d_status status);

/* ---- context.c ---- */

/* It is never closed, since kernels may be running until the process ends. */
typedef struct {
  PyObject base;
  j3d_context *context;
  j3d_dispatcher *dispatcher;
  const volatile int32_t *fault_flag;
} Context;

extern PyType_Spec CONTEXT_SPEC;
extern PyTypeObject *context_type;

/* ---- torch.c ---- */

enum { ON_CPU = -1 };
typedef enum { USUAL, DETERMINISTIC, PLAIN_C, PLACE_KINDS } PlaceKind;

/* A device as torch has it. All is borrowed from a Python object that is kept for good. */
typedef struct {
  Context *context; /* NULL for PLAIN_C */
  PyObject *stream, *poll, *allocate;
} Place;

PyObject *use_torch(PyObject *module, PyObject *arguments);
PyObject *forget_places(PyObject *module, PyObject *nothing);

const Place *torch_place(int device, PlaceKind kind);
bool torch_is_deterministic(void);

/* The j3d_dtype of a torch.dtype, or 0. */
j3d_dtype torch_dtype(PyObject *object);

/* The array's strides are copied to `strides`. */
bool torch_read(PyObject *name, PyObject *tensor, j3d_array *array, int64_t strides[J3D_MAX_RANK],
                int *device);

/* Sets the array's `data`. */
PyObject *torch_allocate(const Place *place, j3d_array *array);

/* ---- values.c ---- */

/* As _declaration.py numbers them. */
typedef enum { INTEGER, REAL, INTEGERS, REALS, TENSOR, LIST, BUFFER, HANDLE } Kind;

typedef struct {
  PyObject *name;
  Kind kind;
  bool is_read, is_written;
} Parameter;

bool scalar_read(const j3d_op *op, int index, const Parameter *parameter, PyObject *object, j3d_value *value);
PyObject *scalar_object(Kind kind, const j3d_value *value);
PyObject *tuple_of(const int64_t *numbers, int count);

/* ---- call.c ---- */

extern PyType_Spec STATE_SPEC;
extern PyTypeObject *state_type;

PyObject *bind(PyObject *module, PyObject *arguments);

/* ---- net.c ---- */

extern PyType_Spec NET_SPEC, INSTANCE_SPEC;
extern PyTypeObject *net_type, *instance_type;

/* ---- xla.c ---- */

PyObject *xla_handler(PyObject *module, PyObject *nothing);
PyObject *xla_serve(PyObject *module, PyObject *arguments);
