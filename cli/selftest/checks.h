/* What the self-test checks: the `test` cases of every declaration. */
#pragma once

#include "cli/workers.h"

typedef enum { CHECK_PASSED, CHECK_FAILED, CHECK_SKIPPED, CHECK_PENDING } Result;

typedef struct {
  char name[TEXT_BYTES];
  Task task;
  const char *kind;   /* of the variant, such as "mma"; NULL for the default's */
  int64_t as_at_size; /* that chooses the variant; 0 for the operation's typical size */
  Result result;
  char message[2048]; /* why it failed */
} Check;

typedef struct {
  Check *items; /* the owner frees them */
  int count;
} Checks;

/* Each case on each kind of variant. An operation's first case also runs on the variant for a large input,
 * and with padded rows from a graph. */
bool checks_list(Checks *checks);

/* The default if it is of the check's kind, else the first such in the search space, else "". */
bool check_choose_variant(Check *check, j3d_context *context);
