/* Planning any operation, and adding an application's own, whose kernels are then generated, cached and tuned
 * as jit3d's are. Once it is registered, manifests and every call in op.h and tooling.h can name it.
 * docs/adding-an-operator.md and docs/templates.md have the formats. */
#ifndef JIT3D_OPERATION_H
#define JIT3D_OPERATION_H

#include "op.h"

/* ---- Launching ---- */

/* A template with a value for each parameter, compiled and loaded. */
typedef struct j3d_variant j3d_variant;

/* An integer that the template declares by J3D_CHOICE, J3D_RANGE or J3D_CONST, or WAVE. */
J3D_API j3d_status j3d_variant_constant(const j3d_variant *variant, const char *name, int64_t *value);

typedef struct j3d_launch {
  size_t size;
  const char *kernel; /* as J3D_KERNEL names it; that also gives its threads and shared memory */
  int64_t blocks;     /* below 2^31; 0 launches nothing */
  const void *args;   /* the kernel's argument struct on the host, which is copied during the call */
  size_t args_bytes;  /* its sizeof, up to 4096 */
} j3d_launch;

/* Only queues work, so it can be captured in a graph. Blocks may run one at a time, in any order. */
J3D_API j3d_status j3d_variant_launch(const j3d_variant *variant, const j3d_launch *launch,
                                      j3d_stream stream);

/* ---- Implementing an operator ---- */

/* A call that has been checked against its declaration. The library makes it. */
typedef struct j3d_run {
  size_t size;
  const void *problem; /* the operation's struct of fields */
  void *call;          /* the operator's struct, with every extent filled in */

  /* These are for the hooks that run on the device. */
  j3d_context *context;
  j3d_stream stream;
  const j3d_variant *variant;
  int32_t is_counted; /* `count` will follow, so a result that overflows its capacity is no fault */

  /* These are for the hooks that run on the host. */
  const struct j3d_run
      *earlier;         /* the call before this one in the case, such as the one that built its map */
  int64_t problem_size; /* the case's */
} j3d_run;

typedef j3d_status j3d_hook(const j3d_run *run);

/* Threads may call these at once. One that fails without a call of the library's has no message. */
typedef struct j3d_op_hooks {
  const char *op;
  size_t call_bytes; /* the sizeof the operator's struct, by which a stale header is found */

  /* Queues the work, after any checks that the declaration cannot express. */
  j3d_hook *launch;
  /* Optional: sets the `bytes` that the variant needs of the workspace and of each buffer. It runs before the
   * tensors are checked, so it reads only scalars, extents and which tensors are given. */
  j3d_hook *measure;
  /* For an operator with a capacity to `guess`: waits for the stream, and gives the capacity needed. */
  j3d_status (*count)(const j3d_run *run, int64_t *needed);

  /* The rest get dense tensors in host memory. An operator that writes tensors has one of the first two.
   *   reference  writes the outputs. A floating-point element that it leaves alone is not compared.
   *   verify     judges the device's outputs, and gives J3D_ERROR_MISMATCH if they are wrong.
   *   sample     optional: rewrites generated inputs, and any scalar that no shape depends on. */
  j3d_hook *reference, *verify, *sample;

  void *reserved[4]; /* leave these zero */
} j3d_op_hooks;

/* For those last three: an element of a dense tensor of any dtype. Storing rounds to nearest, and does
 * nothing if the tensor is absent. */
J3D_API double j3d_element(const j3d_tensor *tensor, int64_t row, int64_t column);
J3D_API void j3d_element_store(const j3d_tensor *tensor, int64_t row, int64_t column, double value);

/* ---- Registering ---- */

/* An input to tune on, for an operation that declares no operators. The library makes it, and its `size`
 * tells which fields this release has. */
typedef struct j3d_sample {
  size_t size;
  j3d_context *context;
  j3d_stream stream;
  const char *const *fields; /* the problem's values, in the order of the space's `fields` */
  int64_t problem_size;
  void *user; /* the description's */

  /* For `open_sample` to set. */
  void *state;
  void *output; /* device memory that each run writes in full. The tuner spoils it before a run */
  size_t output_bytes;
} j3d_sample;

typedef struct j3d_operation_desc {
  size_t size;
  const char *name;         /* up to 31 of a-z, 0-9 and _, beginning with a letter */
  const char *space;        /* the declaration, in YAML */
  const char *const *files; /* name, text, name, text, ..., NULL: templates (.cu) and what they include */
  int64_t typical_size;     /* these two are for a declaration without `sizes` */
  int64_t largest_size;     /* Default: 2^31 - 1; and 65536, or this if less, for the one above */

  /* For an operation that declares no operators, and launches its kernels itself: all four, or none if it
   * always runs its defaults. They may call device.h and the two functions above. Threads may call them at
   * once, each with its own sample. open_sample   makes an input. J3D_ERROR_UNSUPPORTED leaves the problem
   * untuned. close_sample  follows it, even if it failed. run           queues the operation on the sample's
   * stream. This is what is timed. check         gets the output in host memory, and gives J3D_ERROR_MISMATCH
   * if it is wrong. */
  j3d_status (*open_sample)(j3d_sample *sample);
  void (*close_sample)(j3d_sample *sample);
  j3d_status (*run)(const j3d_sample *sample, const j3d_variant *variant);
  j3d_status (*check)(const j3d_sample *sample, const void *output);
  void *user;

  const j3d_op_hooks *operators; /* one for each that is declared, and then one that is all zero */
} j3d_operation_desc;

/* Adds an operation for the rest of the process's life, from any thread. The texts are copied; the callbacks,
 * the hooks and `user` must stay valid. A mistake in the space or in a template's directives is
 * J3D_ERROR_CONFIG, with its file and line. A call that fails registers nothing. */
J3D_API j3d_status j3d_operation_register(const j3d_operation_desc *desc);

/* Not in the library: a plugin defines this, to register its operations. The jit3d command calls it in each
 * shared library that JIT3D_PLUGINS lists. */
J3D_API j3d_status jit3d_plugin(void);

/* ---- Planning ---- */

typedef struct j3d_operation_plan_desc {
  size_t size;
  const char *operation;  /* built in or registered */
  const char *parameters; /* the problem's fields, such as "dtype=f16 columns=64" */
  j3d_sizes sizes;
  const char *variant; /* for experiments: run this one, as j3d_variants spells it */
  j3d_stream stream;   /* planning does not tune while this stream is capturing */
} j3d_operation_plan_desc;

/* May compile and tune. The plan is immutable: any threads and streams may share it, and its variants. */
J3D_API j3d_status j3d_operation_plan_create(j3d_context *context, const j3d_operation_plan_desc *desc,
                                             j3d_operation_plan **plan);
J3D_API void j3d_operation_plan_destroy(j3d_operation_plan *plan);
J3D_API j3d_status j3d_operation_plan_choice(const j3d_operation_plan *plan, int64_t size,
                                             j3d_choice *choice);

/* The variant to run at a size. It lives as long as the plan. This only reads a table. */
J3D_API j3d_status j3d_operation_plan_pick(const j3d_operation_plan *plan, int64_t size,
                                           const j3d_variant **variant);

#endif
