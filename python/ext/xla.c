/* The XLA handler of every operator. Python has planned the call while JAX traced it, so this only launches.
 *
 * Its attribute "call" is the operator's name and then a word for each argument: a scalar's value, or one of
 * the marks below. The last result is the workspace. A program holds no address, which would defeat JAX's
 * cache. */
#include "native.h"

#include <stdatomic.h>
#include <string.h>

#include "xla_ffi.h"

enum { ABSENT = '_', TENSOR_IN = '<', TENSOR_OUT = '>', BUFFER_IN = '[', BUFFER_OUT = ']' };
enum { MAX_VALUES = 96, MAX_DEVICES = 128, MAX_CALL_TEXT = 8192 };

/* The bits of the attribute "context". */
enum { IS_DETERMINISTIC = 1, REPORTS_FAULTS = 2, CONTEXT_KINDS = 4 };

static const Context *_Atomic contexts[CONTEXT_KINDS][MAX_DEVICES];

PyObject *xla_serve(PyObject *Py_UNUSED(module), PyObject *arguments) {
  unsigned kind, device;
  Context *context;
  if (!PyArg_ParseTuple(arguments, "IIO!", &kind, &device, context_type, &context))
    return NULL;
  if (kind >= CONTEXT_KINDS || device >= MAX_DEVICES)
    return PyErr_Format(PyExc_ValueError, "jit3d takes the first %d devices", MAX_DEVICES);
  contexts[kind][device] = context;
  Py_RETURN_NONE;
}

/* ---- Reading a call ---- */

static const void *attribute(const XlaCallFrame *frame, const char *name, int type) {
  for (int64_t i = 0; i < frame->attrs.size; i++) {
    const XlaString *own = frame->attrs.names[i];
    if (frame->attrs.types[i] == type && own->len == strlen(name) && !memcmp(own->ptr, name, own->len))
      return frame->attrs.attrs[i];
  }
  return NULL;
}

static int32_t integer(const XlaCallFrame *frame, const char *name) {
  const XlaScalar *scalar = attribute(frame, name, XLA_SCALAR_ATTRIBUTE);
  return scalar && scalar->dtype == XLA_S32 ? *(const int32_t *)scalar->value : 0;
}

static j3d_dtype dtype_of(const XlaBuffer *buffer) {
  static const j3d_dtype DTYPES[] = {
      [XLA_S32] = J3D_I32, [XLA_S64] = J3D_I64, [XLA_U8] = J3D_U8,    [XLA_F16] = J3D_F16,
      [XLA_F32] = J3D_F32, [XLA_F64] = J3D_F64, [XLA_BF16] = J3D_BF16};
  return buffer->dtype >= 0 && buffer->dtype <= XLA_BF16 ? DTYPES[buffer->dtype] : 0;
}

/* JAX has no 64-bit integers by default, so those may come as a last axis of two unsigned words. */
static j3d_value value_of(const XlaBuffers *buffers, int64_t index, bool is_tensor) {
  const XlaBuffer *buffer = index >= 0 && index < buffers->size ? buffers->buffers[index] : NULL;
  const bool is_split = buffer && buffer->dtype == XLA_U32;
  if (!buffer || buffer->rank - is_split > J3D_MAX_RANK || (!is_tensor && buffer->rank != 1))
    return (j3d_value){.presence = J3D_ABSENT};
  if (!is_tensor)
    return (j3d_value){J3D_GIVEN, .as.buffer = {buffer->data, buffer->dims[0]}};
  j3d_array array = {buffer->data, is_split ? J3D_I64 : dtype_of(buffer),
                     .rank = (int32_t)buffer->rank - is_split};
  for (int axis = 0; axis < array.rank; axis++)
    array.shape[axis] = buffer->dims[axis];
  return (j3d_value){J3D_GIVEN, .as.array = array};
}

static j3d_status read_call(const XlaCallFrame *frame, char *words, j3d_request *request) {
  int64_t inputs = 0, outputs = 0;
  j3d_status status = j3d_op_find(strsep(&words, " "), &request->op);
  for (int i = 0; status == J3D_OK && words && i < MAX_VALUES; i++) {
    const char *word = strsep(&words, " ");
    if (*word == TENSOR_IN || *word == BUFFER_IN)
      request->values[i] = value_of(&frame->args, inputs++, *word == TENSOR_IN);
    else if (*word == TENSOR_OUT || *word == BUFFER_OUT)
      request->values[i] = value_of(&frame->rets, outputs++, *word == TENSOR_OUT);
    else if (*word != ABSENT)
      status = j3d_op_parse(request->op, i, word, &request->values[i]);
  }
  return status;
}

static j3d_status lend_workspace(void *frame, int32_t index, j3d_value *value) {
  const XlaBuffers *results = &((const XlaCallFrame *)frame)->rets;
  const j3d_buffer workspace = value_of(results, results->size - 1, false).as.buffer;
  value->as.buffer.data = workspace.data;
  return index == J3D_WORKSPACE && workspace.bytes >= value->as.buffer.bytes ? J3D_OK : J3D_ERROR_MEMORY;
}

/* ---- XLA's protocol ---- */

static XlaError *fail(const XlaCallFrame *frame, int code, const char *message) {
  return frame->api->create_error(&(XlaErrorArgs){sizeof(XlaErrorArgs), NULL, message, code});
}

/* Minor versions only append, so the handler speaks whichever XLA does. An XLA that does not say speaks the
 * first. With no traits, XLA keeps the calls out of its command buffers. */
static void describe(const XlaCallFrame *frame, XlaMetadata *metadata) {
  metadata->api_version = (XlaVersion){sizeof(XlaVersion), NULL, XLA_MAJOR_VERSION,
                                       frame->api ? frame->api->api_version.minor_version : 1};
  metadata->traits = 0;
}

static XlaError *find_place(const XlaCallFrame *frame, int32_t *device, j3d_stream *stream) {
  XlaDeviceArgs of_device = {.struct_size = sizeof of_device, .ctx = frame->ctx};
  XlaStreamArgs of_stream = {.struct_size = sizeof of_stream, .ctx = frame->ctx};
  XlaError *error = frame->api->get_device(&of_device);
  if (!error)
    error = frame->api->get_stream(&of_stream);
  *device = of_device.device_ordinal;
  *stream = of_stream.stream;
  return error;
}

static XlaError *handle(XlaCallFrame *frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_METADATA_EXTENSION) {
    describe(frame, ((XlaMetadataExtension *)frame->extension_start)->metadata);
    return NULL;
  }
  j3d_value values[MAX_VALUES] = {0};
  j3d_request request = {sizeof request, .values = values, .mode = J3D_DISPATCH_QUEUE, lend_workspace,
                         .user = frame};
  int32_t device = 0;
  XlaError *error = integer(frame, "on_gpu") ? find_place(frame, &device, &request.stream) : NULL;
  if (error)
    return error;
  const unsigned kind = integer(frame, "context");
  const Context *context = kind < CONTEXT_KINDS && device < MAX_DEVICES ? contexts[kind][device] : NULL;
  const XlaString *call = attribute(frame, "call", XLA_STRING_ATTRIBUTE);
  char words[MAX_CALL_TEXT];
  if (!context || !call || call->len >= sizeof words)
    return fail(frame, XLA_INVALID_ARGUMENT,
                "jit3d has no plan for this call: trace it in the process that runs it");
  *(char *)mempcpy(words, call->ptr, call->len) = '\0';
  j3d_status status =
      kind & REPORTS_FAULTS && *context->fault_flag ? j3d_check(context->context, request.stream) : J3D_OK;
  status = status ?: read_call(frame, words, &request) ?: j3d_dispatch(context->dispatcher, &request);
  if (status == J3D_OK)
    return NULL;
  return fail(frame,
              status == J3D_ERROR_ARGUMENT || status == J3D_ERROR_DATA ? XLA_INVALID_ARGUMENT : XLA_INTERNAL,
              j3d_last_error());
}

PyObject *xla_handler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
  return PyCapsule_New((void *)handle, NULL, NULL);
}
