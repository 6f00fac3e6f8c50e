/* Opening vendor libraries at run time. */
#pragma once

#include "base/status.h"

typedef struct {
  const char *name;
  size_t offset; /* of the function pointer in the caller's table */
} Symbol;

/* NULL on failure. Libraries stay loaded for good: their threads and exit handlers outlive any context. */
void *library_open(const char *path);

/* Loads the files that match `pattern` in the library's own folder, so that it finds them by name later. */
void library_preload_siblings(void *symbol_in_library, const char *pattern);

j3d_status library_bind(void *library, const char *what, const Symbol *symbols, int count, void *table);
