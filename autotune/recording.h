/* Adding planned problems to a manifest, which other threads and processes may be adding to as well. */
#pragma once

#include "autotune/operation.h"

/* Does nothing if the manifest has the problem at a size of the same bucket, or `size` is 0 and it has it at
 * all. A file that is absent or empty becomes a manifest. After a failure the file holds what it did. */
j3d_status recording_add(const char *path, const Problem *problem, int64_t size);
