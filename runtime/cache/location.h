/* A cache's files: where they are, and how they are made and put away. */
#pragma once

#include <string.h>

#include "runtime/cache/cache.h"

/* Paths, each with its terminator. Free them with text_free. */
typedef Text Paths;

/* Steps through such a list: `string` starts as NULL. False after the last. */
static inline bool next_string(const Text *list, const char **string) {
  *string = *string ? *string + strlen(*string) + 1 : list->data;
  return *string && *string < list->data + list->length;
}

/* The files that other hosts keep under the cache's name. They are only ever read. */
Paths other_databases(const Cache *cache);
Paths other_logs(const Cache *cache);
Paths shipped_databases(const Cache *cache);

/* Whether one of the other databases has its log here too. */
bool has_log(const Cache *cache, const char *database);

bool is_absent(const char *path);
/* Whether the file could be made or changed, and a journal beside it. */
bool can_write(const char *path);

/* Creates the file, and the folders above it, for the user alone. Returns a descriptor, or -1 with errno. */
int open_private(const char *path, int flags);

/* Renames a damaged file to `kept`. */
bool set_aside(const char *path, char kept[PATH_MAX]);
