/* One of a declaration's cases, set up on the host and on the device. The tuner, the tests, the self-test and
 * the benchmarks all run these. A case is a short chain of operators, which share arguments by name. */
#pragma once

#include <jit3d/tooling.h>

#include "ops/core/binding.h"
#include "reference/random.h"

enum { MAX_STEPS = 6, MAX_SLOTS = 64, MAX_SETTINGS = 96 };

/* A tensor, list, buffer or handle. A list's items lie end to end. */
typedef struct Slot {
  const Argument *argument; /* of the first step that has it */
  j3d_tensor host;          /* dense; an output's is what the device last wrote */
  j3d_tensor device;
  j3d_buffer memory; /* on the device: all that was allocated */
  void *initial;     /* on the host: what an `inout` starts as */
  void *first;       /* on the host: what the first variant wrote */
  j3d_tensor_list host_list, device_list;
  j3d_tensor items[2][J3D_MAX_AXES];
  j3d_handle handle;
  const struct Slot *count;
} Slot;

typedef struct {
  Binding host, device;
  Slot *slots[MAX_ARGUMENTS];
  Slot workspace;
  j3d_operation_plan *plan;
  j3d_run on_host;
  bool finds_capacity;
} Step;

typedef struct {
  const char *name;
  FieldType type;
  Scalar value;
  bool is_tensor;       /* an input that is part of the case, in place of a value */
  j3d_tensor tensor;    /* its contents, unless this has no dtype */
  int64_t first_column; /* of the input, where they go */
} Setting;

/* What rig_open is given. A NULL `set` stands for the tuner's case. */
typedef struct {
  Sample sample;
  const char *set, *name;
  bool is_padded;
} TrialOptions;

struct Trial {
  TrialOptions options;
  Node node;
  Node special; /* the keys that replace common ones for this problem, if any do */
  Setting settings[MAX_SETTINGS];
  int setting_count;
  Step steps[MAX_STEPS];
  int step_count, shared_count; /* the first steps are work that runs share */
  Slot slots[MAX_SLOTS];
  int slot_count;
  size_t device_bytes;
  size_t foreseen_bytes; /* while it opens: of large buffers, which can be claimed only after that */
  Random random;
  float spare[32]; /* for a small input that `shape_sample` works out */
  bool has_first;
};

extern const Sampler TRIAL_SAMPLER;

/* ---- cases.c ---- */

j3d_status case_find(const Declaration *declaration, const char *set, const char *name, Node *node);

/* A key of the case's, or else of those that all cases have in common. */
Node case_key(const Declaration *declaration, Node node, const char *key);

/* ---- trial_settings.c. A later setting of a name replaces an earlier one. ---- */

j3d_status trial_set(Trial *trial, Setting setting);

static inline j3d_status trial_set_integer(Trial *trial, const char *name, int64_t value) {
  return trial_set(trial, (Setting){.name = name, .value.integer = value});
}

/* It is converted to the input's dtype. Columns that it lacks are zero, and those that it has too many of are
 * left out. Its data must last until the trial is open. */
static inline j3d_status trial_set_tensor(Trial *trial, const char *name, const j3d_tensor *tensor) {
  return trial_set(trial, (Setting){.name = name, .is_tensor = true, .tensor = *tensor});
}

Node trial_key(const Trial *trial, const char *key);

const Setting *trial_setting(const Trial *trial, const char *name);

/* A number, or a formula over `size` and the settings so far. */
j3d_status trial_evaluate(const Trial *trial, Node node, int64_t *value);

/* A scalar as the case writes it. */
j3d_status trial_read_scalar(const Trial *trial, Node node, const Field *field, Scalar *value);

/* ---- trial_memory.c ---- */

/* These count towards the sample's most bytes. */
j3d_status slot_open(Trial *trial, Slot *slot, j3d_tensor shape);
j3d_status slot_reserve(Trial *trial, Slot *slot, size_t bytes);
void slot_close(const Trial *trial, Slot *slot);

/* The gaps between rows are poisoned, and downloading checks that they still are. */
j3d_status slot_upload(const Trial *trial, const Slot *slot, const void *values);
j3d_status slot_download(const Trial *trial, const Slot *slot);
j3d_status slot_poison(const Trial *trial, const Slot *slot);

/* Makes it a list of items of these lengths. */
void slot_divide(Slot *slot, const j3d_integers *lengths);

/* Points an argument's member at the slot. */
void slot_lend(Slot *slot, bool on_device, void *member, const Argument *argument);

/* ---- trial_inputs.c ---- */

/* As a `sample` says, which may be absent. */
j3d_status slot_generate(Trial *trial, const Slot *slot, Node sample);
void slot_convert(const Slot *slot, const Setting *setting);

/* ---- trial_check.c ---- */

j3d_status trial_check_step(const Trial *trial, const Step *step);
j3d_status trial_check(Trial *trial);
