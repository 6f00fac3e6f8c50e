/* A private folder under TMPDIR. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* On failure `folder` is "". */
bool scratch_make(char folder[PATH_MAX]);

/* With all that it holds, and leaves `folder` "". */
void scratch_remove(char folder[PATH_MAX]);
