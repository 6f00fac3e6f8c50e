/* Calling any operator, built in or an application's. docs/adding-an-operator.md has the declarations.
 *
 * An operation, such as "dense", has the fields that its kernels are compiled for, and one or more operators,
 * such as "to_dense" and "to_dense_backward". They all run on its plan: see operation.h.
 *
 * C code fills in an operator's struct, from jit3d/ops/, and calls j3d_op_run. A binding for another language
 * passes a list of values to j3d_dispatch, which also plans and allocates. */
#ifndef JIT3D_OP_H
#define JIT3D_OP_H

#include "core.h"

typedef struct j3d_operation_plan j3d_operation_plan;

/* ---- The members of an operator's struct. templates/prelude/call.cuh has them for kernels. ---- */

#define J3D_MAX_AXES 4

/* A `dtype` field's value for f32 tensors whose products may keep only 10 bits of each fraction. */
#define J3D_TF32 (0x100 | J3D_F32)

/* A number, a flag, a j3d_dtype, or the constant of a word. */
typedef int64_t j3d_integer;

typedef struct j3d_integers {
  j3d_integer count;
  int32_t at[J3D_MAX_AXES];
} j3d_integers;

typedef struct j3d_reals {
  j3d_integer count;
  double at[J3D_MAX_AXES];
} j3d_reals;

/* Device memory, aligned to 16 bytes, whose contents only the operation knows. */
typedef struct j3d_buffer {
  void *data;
  size_t bytes;
} j3d_buffer;

/* Host memory that describes such a buffer. A j3d_map is one. It owns nothing. */
typedef struct j3d_handle {
  uint64_t opaque[64];
} j3d_handle;

/* Each item is dense, and is passed as one column. All the lists of a call have items of the same lengths. */
typedef struct j3d_tensor_list {
  const j3d_tensor *items; /* in host memory */
  j3d_integer count;
} j3d_tensor_list;

/* An absent tensor, buffer or list, in an initializer. */
#ifdef __cplusplus
#define J3D_NONE                                                                                             \
  {}
#else
#define J3D_NONE                                                                                             \
  { 0 }
#endif

/* What each operator's struct begins with. The struct's _INIT macro fills it in, and gives every argument its
 * default: zero means zero. An optional tensor is left all zero. An extent that is left 0 is taken from the
 * inputs. A tensor of any rank is passed as the matrix whose columns its declaration names. */
typedef struct j3d_call {
  size_t size;
  const char *op;
  j3d_buffer workspace; /* holds nothing between calls */
} j3d_call;

/* ---- Running ---- */

/* Sets the dtype, rows and columns of each output that is not optional or is given, and the bytes of the
 * workspace and of each buffer that is an output. Of tensors it reads only the inputs' shapes. The bytes
 * suit every variant of the plan, so smaller inputs never need more. */
J3D_API j3d_status j3d_op_measure(const j3d_operation_plan *plan, j3d_call *call);

/* Checks the arguments against the declaration. Only queues work, so it can be captured in a graph. */
J3D_API j3d_status j3d_op_run(const j3d_operation_plan *plan, const j3d_call *call, j3d_stream stream);

/* ---- Looking operators up ---- */

/* It lasts as long as the process. */
typedef struct j3d_op j3d_op;

J3D_API j3d_status j3d_op_find(const char *name, const j3d_op **op);

/* Receives one text, valid during the call. Any status but J3D_OK ends the listing and is returned. */
typedef j3d_status (*j3d_text_visitor)(void *user, const char *text);

/* The name of each operator, the built-in ones first. */
J3D_API j3d_status j3d_ops(j3d_text_visitor visit, void *user);

/* The declaration as a JSON object, in one visit. docs/adding-an-operator.md lists its keys. */
J3D_API j3d_status j3d_op_describe(const j3d_op *op, j3d_text_visitor visit, void *user);

/* The C header of a declaration that need not be registered, in one visit. Its names begin with `prefix`. */
J3D_API j3d_status j3d_declaration_header(const char *path, const char *prefix, j3d_text_visitor visit,
                                          void *user);

/* ---- Dispatching ---- */

#define J3D_MAX_RANK 8

/* A tensor of any rank, in device memory. */
typedef struct j3d_array {
  void *data;
  j3d_dtype dtype;
  int32_t rank;
  int64_t shape[J3D_MAX_RANK];
  const int64_t *strides;     /* in elements. NULL: dense, with the last axis fastest */
  const int32_t *device_rows; /* optional, as in j3d_tensor */
} j3d_array;

typedef enum j3d_presence {
  J3D_ABSENT = 0, /* a scalar is then inferred or has its default, and a required output is allocated */
  J3D_GIVEN = 1,
  J3D_WANTED = 2 /* an optional output to allocate */
} j3d_presence;

typedef struct j3d_value {
  j3d_presence presence;
  union j3d_payload {
    j3d_integer integer;
    double real;
    j3d_integers integers;
    j3d_reals reals;
    j3d_array array;
    j3d_buffer buffer;
    j3d_handle *handle;
    j3d_tensor_list list;
  } as;
} j3d_value;

/* Reads a scalar as the command takes it: 12, 0.5, f16, max, or 3x3x3 or 3,3,3 for a list. */
J3D_API j3d_status j3d_op_parse(const j3d_op *op, int32_t index, const char *text, j3d_value *value);

/* The plans that calls have needed so far: one for each problem and power of two of the size. It also
 * remembers the capacities that sufficed. Threads may share one. Destroy it before its context. */
typedef struct j3d_dispatcher j3d_dispatcher;

J3D_API j3d_status j3d_dispatcher_create(j3d_context *context, j3d_dispatcher **dispatcher);
J3D_API void j3d_dispatcher_destroy(j3d_dispatcher *dispatcher);

typedef struct j3d_problem {
  const char *operation;  /* such as "conv" */
  const char *parameters; /* such as "dtype=f16 in_channels=64" */
  int64_t size;           /* sites or points; 0 for the operation's typical size */
} j3d_problem;

/* Compiles side by side, and loads, what calls with these problems will run. Here a `size` of 0 means any.
 * It plans, tunes and records nothing, changes no call's result, and passes over what would fail. */
J3D_API j3d_status j3d_dispatcher_expect(j3d_dispatcher *dispatcher, const j3d_problem *problems,
                                         size_t count);

#define J3D_WORKSPACE (-1)

/* Sets the buffer's `data`. It must last as long as the handle or, if it is scratch, until the handle next
 * asks for scratch, which it does for no bytes once the work is queued. */
typedef j3d_status j3d_extend(j3d_handle *handle, j3d_buffer *buffer, int32_t is_scratch);

typedef enum j3d_dispatch_mode {
  /* Waits for the stream if only the device knows how large a result is. Results are cut to that size, and a
   * capacity that was not given grows until they fit. In a capture it queues with twice the capacity that
   * has sufficed, or fails if the count would shape a tensor. */
  J3D_DISPATCH_EXACT = 0,
  /* Only queues work. A result has the size of its capacity, and `device_rows` if it has a count. */
  J3D_DISPATCH_QUEUE = 1,
  /* Plans, and describes the results as for J3D_DISPATCH_QUEUE. Reads no `data`, and allocates nothing. */
  J3D_DISPATCH_SHAPES = 2,
  /* As J3D_DISPATCH_EXACT, but in plain C and on host memory, for an operator that is declared `on_host`. It
   * needs no dispatcher. */
  J3D_DISPATCH_HOST = 3,
  /* As J3D_DISPATCH_SHAPES, but plans nothing and needs no dispatcher. Buffers get no bytes. */
  J3D_DISPATCH_INFER = 4
} j3d_dispatch_mode;

typedef struct j3d_request {
  size_t size;
  const j3d_op *op;
  /* One for each of the description's `arguments`. On success the results and every scalar are given. */
  j3d_value *values;
  j3d_stream stream;
  j3d_dispatch_mode mode;

  /* Sets the `data` or `handle` of a result that has been described, or with J3D_WORKSPACE of a buffer that
   * must last until the work is queued. If an index comes again, the earlier memory is no longer needed. */
  j3d_status (*allocate)(void *user, int32_t index, j3d_value *value);
  /* Optional: called with 1 before planning or waiting, which may take long, and with 0 after. */
  void (*blocking)(void *user, int32_t is_blocking);
  void *user;

  int32_t culprit;        /* out: with J3D_CAUSE_LAYOUT, the index of the tensor to make dense */
  size_t workspace_bytes; /* out */

  /* The size to choose a variant for, where the tensors' rows are only capacities. Default: the call's own,
   * which J3D_DISPATCH_INFER leaves here. */
  int64_t problem_size;
  /* Optional, for J3D_DISPATCH_INFER: gets `user` and the problem's fields, as "dtype=f16 channels=64". */
  j3d_text_visitor fields;
  /* Optional: a handle that this call makes may then start small, and take memory as later calls need it. */
  j3d_extend *extend;
} j3d_request;

J3D_API j3d_status j3d_dispatch(j3d_dispatcher *dispatcher, j3d_request *request);

#endif
