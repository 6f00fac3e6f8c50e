/* A text file of records that only grows. A damaged line costs only itself, and an absent file is empty. */
#pragma once

#include "runtime/cache/cache.h"

/* Adds the winners that cache_find_winners wants for `like`. */
j3d_status log_read(const char *path, const Winner *like, Winners *found);

j3d_status log_count_damaged(const char *path, int *lines);

/* They are on the disk when this returns. */
j3d_status log_append(const char *path, const Winners *winners);
