/* Access to a cache's SQLite files. A connection lasts for one piece of work, so none crosses a compile or a
 * fork. */
#pragma once

#include <sqlite3.h>

#include "runtime/cache/cache.h"

/* Returns an SQLite result code. It is called again if the file proves damaged and is replaced. */
typedef int (*DatabaseWork)(sqlite3 *database, void *state);

typedef enum { OWN_DATABASE, SHIPPED_DATABASE, SCRATCH_DATABASE } Which;

/* Returns whether the work was done. If not, the cache has warned, unless it has no such file at all. */
bool database_use(Cache *cache, Which which, DatabaseWork work, void *state);

/* Called for each row of a result. Returns whether to go on. */
typedef bool (*RowVisitor)(sqlite3_stmt *row, void *state);

/* Runs one statement, with a value for each letter of `types`: s for a string or NULL, i for an int64_t, t
 * for a Text as a blob. `visit` may be NULL if it gives no rows. */
int database_run(sqlite3 *database, RowVisitor visit, void *state, const char *sql, const char *types, ...);

/* The first column of the first row, or 0. A RowVisitor for an int64_t. */
bool read_integer(sqlite3_stmt *row, void *integer);

/* Never NULL. */
const char *column_text(sqlite3_stmt *statement, int column);

/* Creates the file, and the folders above it, for the user alone. Returns a descriptor, or -1 with errno. */
int open_private(const char *path, int flags);
