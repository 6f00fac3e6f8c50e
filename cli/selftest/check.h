/* One check of `jit3d selftest`: a small job through the public API, held against reference/. */
#pragma once

#include "cli/session.h"

enum { VARIANT_BYTES = 256, MOST_VARIANTS = 2 };

typedef enum { STRIDED = 1, TRANSPOSED = 2, IN_A_GRAPH = 4 } Twist;

typedef struct Trial Trial;

typedef struct {
  const char *name;
  bool (*run)(Trial *trial);
  j3d_problem problem; /* its size only chooses the variant */
  const char *kind;    /* of the variant, such as "mma"; NULL for the default's */
  Twist twists;
} Check;

extern const Check CHECKS[];
extern const int CHECK_COUNT;

/* A convolution has a second, for its weight gradient. Those that are not there are "". */
typedef struct {
  char texts[MOST_VARIANTS][VARIANT_BYTES];
} CheckVariants;

/* The default if it is of the check's kind, else the first such in the search space, else none. */
bool check_choose_variants(const Check *check, j3d_context *context, CheckVariants *variants);

/* A check as it runs. Its device memory is the session's. */
struct Trial {
  const Check *check;
  Session *session;
  CheckVariants variants;
  char failures[1024];
};

/* Adds the last failure to the trial's unless `passed`, so that a check can go on to its other results. */
void trial_record(Trial *trial, bool passed);

/* The parameters of the check's problem. A number that is absent is 0, and tf32 is J3D_F32. */
bool trial_has(const Trial *trial, const char *setting);
int trial_number(const Trial *trial, const char *name);
j3d_dtype trial_dtype(const Trial *trial);

typedef j3d_status (*Queue)(void *state, j3d_stream stream);

/* Runs the work to its end, from a graph if the check asks for one. Its dense `outputs`, a list that ends in
 * NULL, are poisoned first: memory that is used again may hold an earlier run's right answer. */
bool trial_run(const Trial *trial, Queue queue, void *state, const j3d_tensor *const *outputs);

/* Whether a dense tensor on the device begins with these rows, bit for bit. */
bool trial_expect(const Trial *trial, const char *name, const j3d_tensor *tensor, const void *expected,
                  int64_t rows);

bool check_convolution(Trial *trial);
bool check_pooling(Trial *trial);
bool check_dense_conversion(Trial *trial);
bool check_addition(Trial *trial);
bool check_global_maximum(Trial *trial);
bool check_voxelizer(Trial *trial);
bool check_sampling(Trial *trial);
bool check_bev(Trial *trial);
bool check_rasterizer(Trial *trial);
