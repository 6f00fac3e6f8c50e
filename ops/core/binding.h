/* An operator's arguments on their way to a launch: its two structs, and the numbers that formulas read. */
#pragma once

#include "ops/common/buffers.h"
#include "ops/core/plan.h"

typedef struct {
  const Operator *op;
  Names known; /* the scalars and extents that have values */
  int64_t numbers[2 * MAX_ARGUMENTS];
  _Alignas(int64_t) char storage[PROBLEM_BYTES + MAX_CALL_BYTES];
} Binding;

static inline j3d_call *binding_call(const Binding *binding) {
  return (j3d_call *)(binding->storage + PROBLEM_BYTES);
}

static inline void *member_of(const Binding *binding, const Argument *argument) {
  return (void *)(binding->storage + argument->offset);
}

static inline int index_of(const Binding *binding, const Argument *argument) {
  return (int)(argument - binding->op->arguments);
}

static inline bool is_known(const Binding *binding, const Argument *argument) {
  return binding->known & argument->itself;
}

/* Whether a tensor, list, buffer or handle is part of the call. */
static inline bool is_present(const Binding *binding, const Argument *argument) {
  return binding->numbers[argument->index];
}

/* ---- binding.c ---- */

/* Nothing is known, and no tensor is present. */
void binding_open(Binding *binding, const Operator *op);

j3d_status binding_set_any(Binding *binding, const Argument *argument, const Scalar *value);

/* Fails unless the declaration allows the value. Each call sets many integers, so those take no call. */
static inline j3d_status binding_set(Binding *binding, const Argument *argument, const Scalar *value) {
  if (argument->field.type != FIELD_INTEGER || !field_allows_integer(&argument->field, value->integer))
    return binding_set_any(binding, argument, value);
  binding->known |= argument->itself;
  *(int64_t *)member_of(binding, argument) = binding->numbers[argument->index] = value->integer;
  return J3D_OK;
}

/* Gives their defaults to those of `names` that are not known. One that has none is an error. */
j3d_status binding_default(Binding *binding, Names names);

/* An extent that no input has told is that of tensors that are absent. */
j3d_status binding_zero_extents(Binding *binding);

/* Whether each list is as long as it is declared to be, or else empty by default. */
j3d_status binding_check_lengths(const Binding *binding);

/* Of its fields. */
j3d_status binding_problem(const Binding *binding, Problem *problem);

static inline j3d_status binding_evaluate(const Binding *binding, const Formula *formula, int64_t *value) {
  return term_evaluate(formula->root, binding->numbers, value) == J3D_OK
             ? J3D_OK
             : FAIL_IN(J3D_ERROR_ARGUMENT, "%s's arguments are too large", binding->op->name);
}

/* Whether the argument's `when` holds, if it has one. */
static inline j3d_status binding_allows(const Binding *binding, const Argument *argument, bool *allows) {
  int64_t holds = true;
  if (argument->when.root)
    TRY(binding_evaluate(binding, &argument->when, &holds));
  *allows = holds;
  return J3D_OK;
}

/* Fails, and says why the call may not have this argument. */
j3d_status binding_refuse(const Binding *binding, const Argument *argument);

typedef struct {
  int rank, first_column;
  int64_t extents[J3D_MAX_RANK];
  j3d_tensor matrix;             /* with no data */
  Names row_names, column_names; /* that its rows and its columns depend on */
} Shape;

j3d_status binding_shape(const Binding *binding, const Argument *argument, Shape *shape);

/* The same for a tensor that is yet to be allocated. Fails if none could have that shape. */
j3d_status binding_result_shape(const Binding *binding, const Argument *argument, Shape *shape);

/* "[4, 3]" */
const char *shape_format(int rank, const int64_t *extents, char text[LINE_BYTES]);
#define SHAPE_TEXT(rank, extents) shape_format(rank, extents, (char[LINE_BYTES]){0})

/* The one of `names` that is not known, or NULL if there are several or none. */
static inline const Argument *binding_lone_unknown(const Binding *binding, Names names) {
  const Names unknown = names & binding->op->numbers & ~binding->known;
  return unknown && !(unknown & (unknown - 1)) ? first_named(binding->op, unknown) : NULL;
}

/* Sets an unknown so that a quantity, which is `at_0` and `at_1` where it is 0 and 1, reaches `target`. */
j3d_status binding_solve(Binding *binding, const Argument *unknown, int64_t at_0, int64_t at_1,
                         int64_t target);

/* ---- call.c ---- */

/* Hooks are given the first member. */
typedef struct {
  j3d_run shown;
  void *extra;        /* from a typed call to its own operator's hooks */
  Mailbox *mailbox;   /* optional, where the run is counted: its kernels may tell the count through this */
  j3d_extend *extend; /* optional, as in j3d_request */
} Invocation;

static inline void *run_extra(const j3d_run *run) { return ((const Invocation *)run)->extra; }

static inline Mailbox *run_mailbox(const j3d_run *run) { return ((const Invocation *)run)->mailbox; }

static inline j3d_extend *run_extend(const j3d_run *run) { return ((const Invocation *)run)->extend; }

/* Calls a hook, and names it if it fails with no message. */
j3d_status hook_call(const Operator *op, j3d_hook *hook, const j3d_run *run);

static inline Invocation run_on_the_host(const Binding *binding) {
  return (Invocation){
      .shown = {.size = sizeof(j3d_run), .problem = binding->storage, .call = binding_call(binding)}};
}

/* With the variant for the binding's size. */
j3d_status run_open(const j3d_operation_plan *plan, const Binding *binding, j3d_stream stream,
                    Invocation *run);

/* Sets the bytes of the workspace and of every buffer to the most that a variant of the plan needs. */
j3d_status run_measure(const Invocation *run, const Binding *binding);

/* A capacity that leaves room for the next frames. */
static inline int64_t with_headroom(int64_t needed) { return needed + needed / 4; }

/* What a typed call's messages say of an argument. A list of them ends with one that is all zero. */
typedef struct {
  const char *declared;
  const char *typed; /* optional: its name there */
  const char *query; /* optional: the function that gives a buffer's size */
} Spelling;

typedef struct {
  const Spelling *spellings;
  void *extra;
  int64_t *needed; /* if given, the call waits for the operator's `count` */
} CallOptions;

/* j3d_op_run, for the typed calls. `options` may be NULL. */
j3d_status op_run(const j3d_operation_plan *plan, const j3d_call *call, j3d_stream stream,
                  const CallOptions *options);

#define SPELT(...) (&(const CallOptions){.spellings = (__VA_ARGS__)})

/* Checks the call, and gives it to the reference of an operator that runs on the host. */
j3d_status op_run_on_host(const Problem *problem, const j3d_call *call);

/* The workspace of j3d_op_measure. */
j3d_status op_workspace_bytes(const j3d_operation_plan *plan, const j3d_call *call, size_t *bytes);

/* ---- memory_checks.c ---- */

/* The strides, addresses and overlaps of all that is present. Shapes and sizes have been checked. */
j3d_status binding_check_memory(const Binding *binding);

/* ---- values.c ---- */

/* Takes the scalars that are given, infers others from the inputs, and gives the rest their defaults, all but
 * a capacity to guess. */
j3d_status binding_read_scalars(Binding *binding, const Operator *op, const j3d_value *values);

/* Checks and takes an argument that is given and is no scalar. */
j3d_status binding_read_memory(Binding *binding, const Argument *argument, const j3d_value *value);
