/* The patterns by which verbs pick among named things. */
#pragma once

#include "cli/arguments.h"

/* A shell pattern that may match anywhere in the name, unless it ends in '$'. */
bool pattern_matches(const char *pattern, const char *name);

/* Whether a positional argument matches the name, or there are none. */
bool patterns_allow(const Arguments *arguments, const char *name);
