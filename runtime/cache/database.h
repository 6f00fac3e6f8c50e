/* Access to a cache's SQLite files. A connection with locks lasts for one piece of work, so none crosses a
 * compile. One without is kept while its file stays the same, but not across a fork. */
#pragma once

#include <sqlite3.h>

#include "runtime/cache/location.h"

/* Returns an SQLite result code. It is called again if the file proves damaged and is replaced. */
typedef int (*DatabaseWork)(sqlite3 *database, void *state);

typedef enum {
  PEEK,    /* takes no lock and writes nothing, so it may see a write half done: believe only checksums */
  INSPECT, /* under locks */
  CREATE,  /* likewise, and makes the file if it is absent */
} Access;

/* Returns an SQLite result code, with a message. Neither warns nor repairs. An empty file has no work done
 * unless it is to be created. */
int database_access(Cache *cache, const char *path, Access access, DatabaseWork work, void *state);

/* Works on this host's database, which is created or replaced as needed. If the work was not done, the cache
 * has warned, unless it has no path at all. */
j3d_status database_use(Cache *cache, DatabaseWork work, void *state);

/* Peeks at another host's database or a shipped one, and warns of a fault that waiting would not cure.
 * Fails only for lack of memory. */
j3d_status database_peek_elsewhere(Cache *cache, const char *path, DatabaseWork work, void *state);

/* Called for each row of a result. Returns whether to go on. */
typedef bool (*RowVisitor)(sqlite3_stmt *row, void *state);

/* Runs one statement, with a value for each letter of `types`: s for a string or NULL, i for an int64_t, t
 * for a Text as a blob. `visit` may be NULL if it gives no rows. */
int database_run(sqlite3 *database, RowVisitor visit, void *state, const char *sql, const char *types, ...);

/* The first column of the first row, or 0. A RowVisitor for an int64_t. */
bool read_integer(sqlite3_stmt *row, void *integer);

/* Gives the first fault in the file's structure, or "". */
int database_find_damage(sqlite3 *database, char fault[LINE_BYTES]);

/* Never NULL. */
const char *column_text(sqlite3_stmt *statement, int column);

/* Whether a row that begins with a binary's checksum and code is intact. */
bool binary_is_intact(sqlite3_stmt *row);
