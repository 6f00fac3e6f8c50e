/* Manifests: the problems that an application will meet. docs/manifests.md has the format. */
#pragma once

#include "autotune/operation.h"
#include "base/document.h"

enum { MANIFEST_VERSION = 1, MANIFEST_MAX_BYTES = 1 << 20, MANIFEST_MAX_PROBLEMS = 10000 };

/* The list of entries of a document whose keys are in lower case. It is absent if there are none. */
j3d_status manifest_entries(Node root, Node *entries);

/* An entry's `operation`: a name as typed, or a list of them. */
j3d_status manifest_operations(Node entry, Node *names);

/* `size` is 0 where the entry gives none. */
typedef j3d_status (*ProblemVisitor)(void *user, const Problem *problem, int64_t size);

/* Visits each combination of an entry's values for one of its operations. `total` counts them over the whole
 * manifest. */
j3d_status manifest_expand(Node entry, const Operation *operation, int *total, ProblemVisitor visit,
                           void *user);

/* Appends an entry for this problem alone, as {operation: ...}. A `size` of 0 is left out. */
void manifest_format_entry(const Problem *problem, int64_t size, Text *entry);
