/* Opening vendor libraries at run time. */
#pragma once

#include "base/status.h"

/* NULL on failure. Libraries stay loaded for good: their threads and exit handlers outlive any context. */
void *library_open(const char *path);

/* One that the process has loaded, from whatever folder, with a file name that begins so. NULL if none. */
void *library_loaded(const char *name);

/* Loads the files that match `pattern` in the library's own folder, so that it finds them by name later.
 * Gives the last, or NULL. */
void *library_open_siblings(void *library, const char *pattern);

/* The file that it was loaded from. */
const char *library_path(void *library);

/* Fills a struct of function pointers, given their symbols in its order and then NULL. */
j3d_status library_bind_all(void *library, const char *what, const char *const *symbols, void *table);
