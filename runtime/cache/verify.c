/* Finding faults without touching them. */
#include "runtime/cache/database.h"
#include "runtime/cache/log.h"
#include "runtime/cache/record.h"

typedef struct {
  const char *path; /* being checked */
  Text lines;       /* each with its terminator. `failed` if memory ran out anywhere */
  int count;
} Faults;

/* Takes the current message. */
static void add_fault(Faults *faults) {
  prefix_message("%s", faults->path);
  text_append(&faults->lines, j3d_last_error(), strlen(j3d_last_error()) + 1);
  faults->count++;
}

static int check_structure(sqlite3 *database, Faults *faults) {
  char fault[LINE_BYTES];
  const int code = database_find_damage(database, fault);
  if (*fault) {
    set_message("the file is damaged: %s", fault);
    add_fault(faults);
  }
  return code;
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
  int code = check_structure(database, faults);
  if (code == SQLITE_OK)
    code = database_run(database, check_binary, faults, "SELECT checksum, code, kernel, target FROM binaries",
                        "");
  if (code == SQLITE_OK)
    code = database_run(database, check_winner, faults, "SELECT record, operation, problem FROM winners", "");
  return code;
}

static void verify_database(Cache *cache, const char *path, Access access, Faults *faults) {
  faults->path = path;
  const int code = is_absent(path) ? SQLITE_OK : database_access(cache, path, access, check_database, faults);
  faults->lines.failed |= code == SQLITE_NOMEM;
  if (code != SQLITE_OK)
    add_fault(faults);
}

static void verify_log(const char *path, Faults *faults) {
  int damaged;
  faults->path = path;
  const j3d_status status = log_count_damaged(path, &damaged);
  faults->lines.failed |= status == J3D_ERROR_MEMORY;
  if (status != J3D_OK) {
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
