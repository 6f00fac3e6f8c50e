/* The patterns by which verbs pick among named things. */
#pragma once

#include <stdbool.h>

/* A shell pattern that may match anywhere in the name, unless it ends in '$'. */
bool pattern_matches(const char *pattern, const char *name);
