/* The self-test's report, as text or JSON. It names no user, host or path. */
#pragma once

#include "cli/selftest/check.h"

typedef enum { CHECK_PASSED, CHECK_FAILED, CHECK_SKIPPED, CHECK_PENDING } Result;

typedef struct {
  const Check *check;
  CheckVariants variants;
  Result result;
  char message[2048]; /* why it failed */
} Finding;

/* The software and the device. It comes out at once, in case a check takes the machine down. */
void findings_print_machine(Session *session);

/* The rest. Gives how many checks failed. */
int findings_print(Session *session, const Finding *findings, int count);
