/* Verifying and pruning. */
#include <errno.h>

#include "runtime/cache/database.h"
#include "runtime/cache/log.h"
#include "runtime/cache/record.h"

j3d_status cache_require_files(const Cache *cache) {
  Paths databases = other_databases(cache), logs = other_logs(cache);
  const bool found = !is_absent(cache->path) || !is_absent(cache->log) || databases.length || logs.length;
  const j3d_status status = text_status(logs.failed ? &logs : &databases);
  text_free(&databases);
  text_free(&logs);
  return found || status != J3D_OK ? status : FAIL(J3D_ERROR_IO, "there is no cache at '%s'", cache->stem);
}

/* ---- Verifying ---- */

typedef struct {
  const char *path; /* being checked */
  Text lines;       /* each with its terminator */
  int count;
} Faults;

/* Takes the current message. */
static void add_fault(Faults *faults) {
  prefix_message("%s", faults->path);
  text_append(&faults->lines, j3d_last_error(), strlen(j3d_last_error()) + 1);
  faults->count++;
}

static bool check_structure(sqlite3_stmt *row, void *faults) {
  const char *verdict = column_text(row, 0), *newline = strrchr(verdict, '\n');
  if (!same(verdict, "ok")) {
    set_message("the file is damaged: %s", newline ? newline + 1 : verdict);
    add_fault(faults);
  }
  return false;
}

static bool check_binary(sqlite3_stmt *row, void *faults) {
  if (!binary_is_intact(row)) {
    set_message("the binary of %s for %s is damaged", column_text(row, 2), column_text(row, 3));
    add_fault(faults);
  }
  return true;
}

static bool check_winner(sqlite3_stmt *row, void *faults) {
  if (!record_is_intact(column_text(row, 0))) {
    set_message("a winner of %s %s is damaged", column_text(row, 1), column_text(row, 2));
    add_fault(faults);
  }
  return true;
}

static int check_database(sqlite3 *database, void *faults) {
  int code = database_run(database, check_structure, faults, "PRAGMA integrity_check(1)", "");
  if (code == SQLITE_OK)
    code = database_run(database, check_binary, faults, "SELECT checksum, code, kernel, target FROM binaries",
                        "");
  if (code == SQLITE_OK)
    code = database_run(database, check_winner, faults, "SELECT record, operation, problem FROM winners", "");
  return code;
}

static void verify_database(Cache *cache, const char *path, Access access, Faults *faults) {
  faults->path = path;
  if (!is_absent(path) && database_access(cache, path, access, check_database, faults) != SQLITE_OK)
    add_fault(faults);
}

static void verify_log(const char *path, Faults *faults) {
  int damaged;
  faults->path = path;
  if (log_count_damaged(path, &damaged) != J3D_OK) {
    add_fault(faults);
  } else if (damaged) {
    set_message("%d line%s damaged", damaged, damaged == 1 ? " is" : "s are");
    add_fault(faults);
  }
}

j3d_status cache_verify(Cache *cache, j3d_text_visitor report, void *user) {
  TRY(cache_require_files(cache));
  Paths databases = other_databases(cache), logs = other_logs(cache);
  Faults faults = {.lines.failed = databases.failed || logs.failed};
  verify_database(cache, cache->path, INSPECT, &faults);
  verify_log(cache->log, &faults);
  for (const char *path = NULL; next_string(&databases, &path);)
    verify_database(cache, path, PEEK, &faults);
  for (const char *path = NULL; next_string(&logs, &path);)
    verify_log(path, &faults);
  j3d_status status = text_status(&faults.lines);
  for (const char *line = NULL; report && status == J3D_OK && next_string(&faults.lines, &line);)
    status = report(user, line);
  if (status == J3D_OK && faults.count)
    status = FAIL(J3D_ERROR_IO, "the cache has %d fault%s, the first in %s", faults.count,
                  faults.count == 1 ? "" : "s", faults.lines.data);
  text_free(&faults.lines);
  text_free(&databases);
  text_free(&logs);
  return status;
}

/* ---- Pruning ---- */

typedef struct {
  int64_t max_bytes, dropped;
} Prune;

static bool list_if_damaged(sqlite3_stmt *row, void *rows) {
  const int64_t id = sqlite3_column_int64(row, 2);
  if (!binary_is_intact(row))
    text_append(rows, &id, sizeof id);
  return true;
}

static bool list_row(sqlite3_stmt *row, void *rows) {
  const int64_t id = sqlite3_column_int64(row, 0);
  text_append(rows, &id, sizeof id);
  return true;
}

static int bytes_in_use(sqlite3 *database, int64_t *bytes) {
  return database_run(database, read_integer, bytes,
                      "SELECT (page_count - freelist_count) * page_size"
                      " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                      "");
}

/* Drops the binaries that the query lists, in its order, until no more than `max_bytes` are in use. */
static int drop_listed(sqlite3 *database, const char *query, RowVisitor list, int64_t max_bytes,
                       int64_t *dropped) {
  Text rows = {0};
  int code = sqlite3_exec(database, "BEGIN IMMEDIATE", NULL, NULL, NULL);
  if (code == SQLITE_OK)
    code = database_run(database, list, &rows, query, "");
  for (size_t i = 0; code == SQLITE_OK && i < rows.length / sizeof(int64_t); i++) {
    int64_t bytes = 0;
    code = bytes_in_use(database, &bytes);
    if (code != SQLITE_OK || bytes <= max_bytes)
      break;
    code = database_run(database, NULL, NULL, "DELETE FROM binaries WHERE rowid = ?", "i",
                        ((const int64_t *)rows.data)[i]);
    ++*dropped;
  }
  if (code == SQLITE_OK)
    code = rows.failed ? SQLITE_NOMEM : sqlite3_exec(database, "COMMIT", NULL, NULL, NULL);
  text_free(&rows);
  return code;
}

static int drop_damaged(sqlite3 *database, Prune *prune) {
  Faults faults = {.path = ""};
  const int code = database_run(database, check_structure, &faults, "PRAGMA integrity_check(1)", "");
  text_free(&faults.lines);
  if (code != SQLITE_OK || faults.count)
    return code != SQLITE_OK ? code : SQLITE_CORRUPT;
  return drop_listed(database, "SELECT checksum, code, rowid FROM binaries", list_if_damaged, 0,
                     &prune->dropped);
}

/* Zeroing what is dropped would need room for it in the journal, on a disk that may be full. Packing the
 * pages can take a few more of them, hence the loop. */
static int prune_database(sqlite3 *database, void *state) {
  Prune *prune = state;
  int code = sqlite3_exec(database, "PRAGMA secure_delete = OFF", NULL, NULL, NULL);
  if (code == SQLITE_OK)
    code = drop_damaged(database, prune);
  for (int64_t before = -1, round = 0; code == SQLITE_OK && before < prune->dropped; round++) {
    before = prune->dropped;
    code = drop_listed(database, "SELECT rowid FROM binaries ORDER BY created, rowid", list_row,
                       prune->max_bytes, &prune->dropped);
    if (code == SQLITE_OK && (!round || before < prune->dropped))
      code = sqlite3_exec(database, "VACUUM", NULL, NULL, NULL);
  }
  return code;
}

/* The database holds every winner by now, so a log can be written afresh from it. */
static j3d_status replace_damaged_log(Cache *cache) {
  char kept[PATH_MAX];
  int damaged;
  TRY(log_count_damaged(cache->log, &damaged));
  if (!damaged)
    return J3D_OK;
  if (!set_aside(cache->log, kept))
    return FAIL(J3D_ERROR_IO, "cannot rename the damaged winner log %s: %s", cache->log, strerror(errno));
  set_message("the winner log had damaged lines, and is now %s; a new one has its winners", kept);
  cache_warn(cache);
  return cache_mirror_winners(cache);
}

j3d_status cache_prune(Cache *cache, int64_t max_bytes, int64_t *dropped) {
  TRY(cache_require_files(cache));
  Prune prune = {max_bytes, 0};
  cache_mirror_winners(cache); /* the database may be about to be replaced; on a full disk, go on anyway */
  const bool pruned = database_use(cache, prune_database, &prune);
  *dropped = prune.dropped;
  if (!pruned)
    return J3D_ERROR_IO;
  TRY(cache_mirror_winners(cache));
  return replace_damaged_log(cache);
}
