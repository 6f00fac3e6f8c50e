/* Torch's tensors, memory and devices, through the objects that _runtime.py hands over. */
#include "native.h"

#include <string.h>

#include "dlpack.h"

enum { MAX_DEVICES = 128 };

static struct {
  PyObject *tensor_type, *dtypes, *describe, *open_place, *is_deterministic;
  PyObject *dtype_objects[J3D_U8 + 1];
  const DlExchange *exchange; /* NULL before torch 2.10 */
  Place *places[PLACE_KINDS][1 + MAX_DEVICES];
} torch;

PyObject *use_torch(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *capsule;
  if (!PyArg_ParseTuple(arguments, "O!O!OOOO", &PyType_Type, &torch.tensor_type, &PyDict_Type, &torch.dtypes,
                        &capsule, &torch.describe, &torch.open_place, &torch.is_deterministic))
    return NULL;
  Py_INCREF(arguments);
  PyObject *dtype;
  for (Py_ssize_t at = 0; PyDict_Next(torch.dtypes, &at, &dtype, NULL);)
    torch.dtype_objects[torch_dtype(dtype)] = dtype;
  const char *name = "dlpack_exchange_api";
  const DlExchange *exchange = PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
  torch.exchange = exchange && exchange->major == DL_MAJOR_VERSION && exchange->describe ? exchange : NULL;
  return PyBool_FromLong(torch.exchange != NULL);
}

/* ---- Devices ---- */

PyObject *forget_places(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
  memset(torch.places, 0, sizeof torch.places);
  Py_RETURN_NONE;
}

static Place *open_place(int device, PlaceKind kind) {
  Place place = {0};
  PyObject *parts = PyObject_CallFunction(torch.open_place, "ii", device, kind), *context;
  if (!parts || !PyArg_ParseTuple(parts, "OOOO", &context, &place.stream, &place.poll, &place.allocate))
    return NULL;
  place.context = PyObject_TypeCheck(context, context_type) ? (Context *)context : NULL;
  Place *kept = PyMem_Malloc(sizeof place);
  return kept ? memcpy(kept, &place, sizeof place) : PyErr_NoMemory();
}

const Place *torch_place(int device, PlaceKind kind) {
  if (device >= MAX_DEVICES)
    return (void *)PyErr_Format(PyExc_ValueError, "jit3d takes the first %d devices", MAX_DEVICES);
  const char *backend = device == ON_CPU && kind != PLAIN_C ? getenv("JIT3D_BACKEND") : "host";
  if (!backend || strcmp(backend, "host") != 0)
    return (void *)PyErr_Format(PyExc_ValueError, "the tensors are on cpu, but must be on a GPU; to emulate "
                                                  "one on CPU tensors, slowly, set JIT3D_BACKEND=host");
  Place **place = &torch.places[kind][1 + device], *opened = *place ? *place : open_place(device, kind);
  return *place || !opened ? *place : (*place = opened); /* another thread may have been quicker */
}

bool torch_is_deterministic(void) {
  PyObject *answer = PyObject_CallNoArgs(torch.is_deterministic);
  Py_XDECREF(answer);
  return answer == Py_True;
}

/* ---- Tensors ---- */

j3d_dtype torch_dtype(PyObject *object) {
  PyObject *code = torch.dtypes ? PyDict_GetItemWithError(torch.dtypes, object) : NULL;
  if (!code)
    PyErr_Clear(); /* what cannot be hashed is no dtype either */
  return code ? PyLong_AsLong(code) : 0;
}

static j3d_dtype dtype_of(const DlTensor *tensor) {
  switch (tensor->code << 8 | tensor->bits) {
  case DL_FLOAT << 8 | 16:
    return J3D_F16;
  case DL_BFLOAT << 8 | 16:
    return J3D_BF16;
  case DL_FLOAT << 8 | 32:
    return J3D_F32;
  case DL_FLOAT << 8 | 64:
    return J3D_F64;
  case DL_INT << 8 | 32:
    return J3D_I32;
  case DL_INT << 8 | 64:
    return J3D_I64;
  case DL_UINT << 8 | 8:
    return J3D_U8;
  default:
    return 0;
  }
}

/* False, with no exception, for whatever is unusual. */
static bool read_quickly(PyObject *object, j3d_array *array, int64_t *strides, int *device) {
  DlTensor tensor;
  if (!torch.exchange || !PyObject_TypeCheck(object, (PyTypeObject *)torch.tensor_type))
    return false;
  if (torch.exchange->describe(object, &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  const bool is_on_gpu = tensor.device_type == DL_CUDA || tensor.device_type == DL_ROCM;
  array->dtype = dtype_of(&tensor);
  if (!array->dtype || tensor.ndim > J3D_MAX_RANK || !(is_on_gpu || tensor.device_type == DL_CPU))
    return false;
  array->data = (char *)tensor.data + tensor.byte_offset;
  array->rank = tensor.ndim;
  for (int axis = 0; axis < tensor.ndim; axis++) {
    array->shape[axis] = tensor.shape[axis];
    strides[axis] = tensor.strides[axis];
  }
  *device = is_on_gpu ? tensor.device_id : ON_CPU;
  return true;
}

/* Python reads the attributes, and says what is wrong with a tensor that no kernel could take. */
static bool read_slowly(PyObject *name, PyObject *object, j3d_array *array, int64_t *strides, int *device) {
  PyObject *parts = PyObject_CallFunctionObjArgs(torch.describe, name, object, NULL), *data, *shape, *steps;
  if (parts && PyArg_ParseTuple(parts, "OiiOO", &data, device, &array->dtype, &shape, &steps)) {
    array->data = PyLong_AsVoidPtr(data);
    array->rank = (int32_t)PyTuple_Size(shape);
    for (int axis = 0; axis < array->rank && axis < J3D_MAX_RANK; axis++) {
      array->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
      strides[axis] = PyLong_AsLongLong(PyTuple_GetItem(steps, axis));
    }
  }
  Py_XDECREF(parts);
  return !PyErr_Occurred();
}

bool torch_read(PyObject *name, PyObject *tensor, j3d_array *array, int64_t strides[J3D_MAX_RANK],
                int *device) {
  array->strides = strides;
  array->device_rows = NULL;
  return read_quickly(tensor, array, strides, device) || read_slowly(name, tensor, array, strides, device);
}

/* DLPack's allocator is quicker, but `record_stream` silently ignores what comes from it. */
PyObject *torch_allocate(const Place *place, j3d_array *array) {
  j3d_array allocated;
  int64_t strides[J3D_MAX_RANK], stride = 1;
  int device;
  for (int axis = array->rank - 1; axis >= 0; stride *= Py_MAX(array->shape[axis], 1), axis--)
    strides[axis] = stride;
  PyObject *shape = tuple_of(array->shape, array->rank), *steps = tuple_of(strides, array->rank);
  PyObject *tensor = shape && steps ? PyObject_CallFunctionObjArgs(place->allocate, shape, steps,
                                                                   torch.dtype_objects[array->dtype], NULL)
                                    : NULL;
  Py_XDECREF(shape);
  Py_XDECREF(steps);
  if (tensor && torch_read(Py_None, tensor, &allocated, strides, &device))
    array->data = allocated.data;
  else
    Py_CLEAR(tensor);
  return tensor;
}
