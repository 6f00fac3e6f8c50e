/* An operation's declaration, read and checked. docs/adding-an-operator.md has the format. */
#pragma once

#include <jit3d/operation.h>

#include "autotune/selection.h"
#include "base/expression.h"

enum { MAX_ARGUMENTS = 96, MAX_OPERATORS = 8, MAX_CALL_BYTES = 4096, MAX_DECLARED_TERMS = 1024 };

/* A set of an operator's arguments, as bits. */
typedef unsigned __int128 Names;
static inline Names name_at(int index) { return (Names)1 << index; }

/* Its variables are the operator's arguments, and then the lengths of those that are lists. A list stands for
 * the product of its entries, and a tensor for whether it is given. */
typedef struct {
  const Term *root; /* NULL if the declaration has none */
  const char *text;
  Names names;
} Formula;

typedef struct {
  Formula extent;
  Formula when;   /* whether the tensor has this axis */
  int list;       /* an argument with an entry for each of several axes, or -1 */
  Names solvable; /* the extent's, if it is linear in each */
} Axis;

typedef enum { SCALAR, EXTENT, TENSOR, TENSOR_LIST, BUFFER, HANDLE } ArgumentKind;
typedef enum { IN = 1, OUT = 2, INOUT = IN | OUT } Direction;

/* The arguments that each step of a call concerns, chained so that it need not look at the others. */
typedef enum {
  NUMBER_ARGUMENTS,
  MEMORY_ARGUMENTS,
  LISTS_OF_A_LENGTH,
  BUFFER_ARGUMENTS,
  TENSOR_LISTS,
  ARGUMENT_GROUPS
} ArgumentGroup;

typedef struct Argument {
  const char *name;
  ArgumentKind kind;
  Direction direction;
  int index;
  size_t offset; /* in a binding's storage */
  Names itself;
  const struct Argument *next[ARGUMENT_GROUPS];

  bool is_optional, is_dense, is_counted, is_trimmed;
  int count;   /* the output that has its rows in use, or -1 */
  int same_as; /* the output that it may be, or -1 */
  int axis_count;
  int first_column; /* among the axes, or -1 for the last that is present */
  Names solvable;   /* of all its axes */
  Formula dtype, when;
  Axis axes[J3D_MAX_RANK];

  bool has_default;
  Scalar constant_default;
  Formula computed_default, length;
  Field field; /* of a scalar or an extent */

  Node node;
  Node source; /* in an earlier operator, for the keys that `node` lacks */
} Argument;

static inline bool is_number(const Argument *argument) { return argument->kind <= EXTENT; }

/* A key of the argument's, or else of its source's. */
Node argument_key(const Argument *argument, const char *key);

/* A gradient does not inherit what is said of its tensor. */
Node argument_about(const Argument *argument);

/* How a capacity that the caller leaves out is found. */
typedef struct {
  int argument; /* or -1 */
  Formula guess, least, alike;
} Growth;

typedef struct Declaration Declaration;

typedef struct j3d_op {
  const char *name;
  const Declaration *declaration;
  Node node;
  const j3d_op_hooks *hooks;
  Argument *arguments; /* the operation's fields first */
  int argument_count;
  const Argument *first[ARGUMENT_GROUPS];
  Names numbers, extents; /* the first includes the second */
  size_t call_bytes;
  Formula size, no_backward_if;
  bool runs_on_host; /* its reference takes any arguments that its launch does */
  Growth growth;
} Operator;

int operator_index_of(const Operator *op, const char *name);

#define FOR_EACH_ARGUMENT(argument, op)                                                                      \
  for (const Argument *(argument) = (op)->arguments; (argument) < (op)->arguments + (op)->argument_count;    \
       (argument)++)

#define FOR_EACH_OF(group, argument, op)                                                                     \
  for (const Argument *(argument) = (op)->first[group]; (argument); (argument) = (argument)->next[group])

/* Of a set that is not empty. */
static inline const Argument *first_named(const Operator *op, Names names) {
  const uint64_t low = (uint64_t)names;
  return &op->arguments[low ? __builtin_ctzll(low) : 64 + __builtin_ctzll((uint64_t)(names >> 64))];
}

typedef struct Trial Trial;

/* How far a result may be from another. Each bound that is not INFINITY must hold. */
typedef struct {
  double absolute, relative; /* an element's error is at most the first, plus the second times its size */
  double rms, relative_l2;
} Tolerance;

/* The first two members of a built-in operator's j3d_op_hooks. */
#define HOOKS_OF(name) #name, sizeof(j3d_##name##_call)

/* Problems that differ in one field, which runs from `first` to before `end`. */
typedef struct {
  const char *field;
  int64_t first, end;
} Forecast;

/* The code behind a declaration. All is optional but `operators`, and only built-in operations have more. */
typedef struct {
  const j3d_op_hooks *operators;

  /* As in Operation. */
  j3d_status (*list_requests)(const Problem *problem, const Variant *variant, Request *requests, int *count);
  const char *cluster_parameter;
  bool tunes_every_request, is_exact;

  /* The problems that a plan's caller will come to need. One that had to compile then compiles theirs too,
   * for its size and all larger ones. */
  Forecast (*foresee)(const void *problem);
  bool is_layer; /* a model has dozens of its problems, so j3d_dispatch tunes them only if it is asked to */

  /* Runs before a plan's variants are chosen, to refuse its problem or to set its `inner`. */
  j3d_status (*open)(j3d_operation_plan *plan, const PlanOptions *options);
  /* Looks up what a variant's launches need, once, into its `bound`. */
  size_t bound_bytes;
  void (*bind)(j3d_variant *variant);

  /* For j3d_dispatch: sets the fields that are a matter of policy. Those that the caller gave stay. */
  void (*choose)(const j3d_context *context, const j3d_call *call, void *problem);
  /* Whether the size is only a bound. By default it is if an input has `device_rows`. */
  bool (*is_size_a_bound)(const j3d_call *call);
  /* The most that a call can need of a capacity. */
  int64_t (*most_capacity)(const void *problem, const j3d_call *call);
  /* A capacity that the run cannot outgrow, if that costs little; or else 0. */
  int64_t (*ample_capacity)(const j3d_run *run);

  /* The problem's size on a user's data, or J3D_ERROR_UNSUPPORTED and why the data does not suit it. */
  j3d_status (*size_of_data)(const void *problem, const j3d_tuning_data *data, int64_t *size);
  /* Gives the tuner's trial what its case cannot say: the user's data, or the sizes of a generated input. */
  j3d_status (*shape_sample)(Trial *trial, const Sample *sample);
  /* Replaces the declared tolerance of an output. */
  void (*tolerance)(const j3d_run *run, const j3d_tensor *output, Tolerance *tolerance);
} Implementation;

struct Declaration {
  Operation operation;
  char name[WORD_BYTES];
  const Implementation *implementation;
  Document document;
  Node root;
  size_t problem_bytes;
  int64_t least_size; /* j3d_dispatch has one plan for all sizes up to this */
  Operator operators[MAX_OPERATORS];
  int operator_count;
  Term terms[MAX_DECLARED_TERMS];
  int term_count;
};

static inline const Declaration *declaration_of(const Operation *operation) {
  return (const Declaration *)operation;
}

/* Parses the document's source into a declaration that is otherwise zeroed, but for its name and any default
 * sizes. Close it whatever this returns. */
j3d_status declaration_read(Declaration *declaration);
void declaration_close(Declaration *declaration);

/* Pairs each operator with its hooks. */
j3d_status declaration_implement(Declaration *declaration, const Implementation *implementation);

/* ---- For declaration.c ---- */

/* Gives every argument its name and kind, and only then reads the formulas, which may name any of them. */
j3d_status arguments_read(Declaration *declaration, Operator *op);

/* An absent node leaves the formula empty. */
j3d_status formula_read(Declaration *declaration, const Operator *op, Node node, Formula *formula);
