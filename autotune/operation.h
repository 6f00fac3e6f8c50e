/* An operation as the tuner sees it, and the problems that it is asked to solve. */
#pragma once

#include "autotune/field.h"
#include "runtime/modules.h"

enum { MAX_REQUESTS = 10, MAX_FIELDS = 16, PROBLEM_BYTES = MAX_FIELDS * sizeof(j3d_integers) };

/* One way to run an operation, written "kind NAME=VALUE ...". Its search space maps the kind to a template.
 */
typedef struct {
  char text[LINE_BYTES];
  Request request; /* the template, with the tuning parameters alone */
} Variant;

typedef struct {
  Variant variant;
  const Module *modules[MAX_REQUESTS]; /* one for each of the operation's requests */
} LoadedVariant;

typedef struct Operation Operation;

/* An operation with its static parameters, complete and in the order of its fields. */
typedef struct {
  const Operation *operation;
  Params params;
  char text[LINE_BYTES];
  _Alignas(int64_t) char values[PROBLEM_BYTES]; /* the operation's struct of fields */
} Problem;

struct j3d_tuning_data;

/* An input to tune on. Each sampler's own struct begins with this. */
typedef struct {
  const Problem *problem;
  int64_t size;
  const struct j3d_tuning_data *data; /* the user's own input, or NULL to generate one; valid during `open` */
  size_t most_bytes;                  /* of device memory, or 0. A larger sample is J3D_ERROR_UNSUPPORTED */
  j3d_context *context;
  j3d_context *aside; /* keeps the sample's faults and the application's apart */
  j3d_stream stream;
} Sample;

enum { POISON = 0xff }; /* every byte of a NaN, and of -1 */

typedef j3d_status SampleStep(Sample *sample);

typedef struct {
  size_t struct_bytes;
  SampleStep *open;              /* fills in the rest, which is zeroed */
  void (*close)(Sample *sample); /* follows even if that fails */
  /* Loads a variant for the steps below, and poisons all that they write. */
  j3d_status (*reset)(Sample *sample, const char *variant);
  SampleStep *prepare; /* optional: work that many runs share, which is timed apart */
  SampleStep *run;
  /* J3D_ERROR_MISMATCH for a wrong result. The first is held against the reference, and later ones may be
   * held against the first. */
  SampleStep *check;
} Sampler;

struct Operation {
  const char *name; /* also that of its file in configs/ops/ */
  Node declared;    /* all of that file */
  Field fields[MAX_FIELDS];
  int field_count;
  int64_t typical_size, largest_size;
  const Sampler *sampler; /* NULL if there is nothing to tune */

  /* Optional: everything that the variant launches, its own template first. It applies if that one can be
   * generated. By default it launches that template alone. */
  j3d_status (*list_requests)(const Problem *problem, const Variant *variant, Request *requests, int *count);
  const char
      *cluster_parameter;   /* optional: the tuning parameter that is its own kernel's blocks a cluster */
  bool tunes_every_request; /* then it applies only if they all can */
  bool is_exact; /* every variant gives the same bits, so a deterministic context may take any in the cache */
};

static inline bool operation_is_fixed(const Operation *operation) { return !operation->sampler; }

j3d_status problem_make(const Operation *operation, const Params *given, Problem *problem);

/* The fields that its text shows. */
Params problem_spelled(const Problem *problem);

j3d_status problem_check_field(const Operation *operation, const char *name, const char *value);

/* Adds to a request the parameter that each of the problem's fields sets. */
j3d_status problem_add_parameters(const Problem *problem, Request *request);
