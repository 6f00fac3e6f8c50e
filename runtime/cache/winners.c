/* A winner goes to the log first. The database catches up with every log before it is read, which is also how
 * a lost one is rebuilt and how hosts that share a folder learn each other's winners. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/cache/database.h"
#include "runtime/cache/record.h"

enum { MAX_LOG_BYTES = 1 << 30 };

j3d_status winners_add(Winners *winners, const Winner *winner) {
  Winner *items = realloc(winners->items, (winners->count + 1) * sizeof *items);
  if (!items)
    return OUT_OF_MEMORY();
  items[winners->count++] = *winner;
  winners->items = items;
  return J3D_OK;
}

void winners_free(Winners *winners) {
  free(winners->items);
  *winners = (Winners){0};
}

/* The newer record stays. One with the same time replaces the row too, which mends a damaged one. */
static int insert_record(sqlite3 *database, const char *record) {
  Winner winner;
  if (!record_parse(record, &winner))
    return SQLITE_OK;
  return database_run(database, NULL, NULL,
                      "INSERT INTO winners VALUES (?, ?, ?, ?, ?, ?, ?)"
                      " ON CONFLICT (operation, device, problem, bucket, provisional)"
                      " DO UPDATE SET created = excluded.created, record = excluded.record"
                      " WHERE excluded.created >= created",
                      "sssiiis", winner.operation, winner.device, winner.problem, winner.bucket,
                      winner.provisional, winner.created_us, record);
}

static int replay_log(sqlite3 *database, const char *path, const char *name) {
  Text log = {0};
  int code = sqlite3_exec(database, "BEGIN IMMEDIATE", NULL, NULL, NULL);
  if (code == SQLITE_OK && text_read_file(&log, path, MAX_LOG_BYTES) == J3D_OK) {
    for (size_t i = 0; i < log.length; i++)
      if (log.data[i] == '\n' || log.data[i] == '\r')
        log.data[i] = '\0';
    for (size_t i = 0; code == SQLITE_OK && i < log.length; i += strlen(log.data + i) + 1)
      code = insert_record(database, log.data + i);
    if (code == SQLITE_OK)
      code = database_run(database, NULL, NULL, "INSERT OR REPLACE INTO logs VALUES (?, ?)", "si", name,
                          (int64_t)log.length);
  }
  text_free(&log);
  return code == SQLITE_OK ? sqlite3_exec(database, "COMMIT", NULL, NULL, NULL) : code;
}

/* `lines` has a newline at each end. The first is only written to close a line that a crash left open. */
static j3d_status append_to_log(const char *path, const Text *lines) {
  const int file = open_private(path, O_RDWR | O_APPEND);
  if (file < 0)
    return FAIL(J3D_ERROR_IO, "cannot open the winner log %s: %s", path, strerror(errno));
  char last = '\n';
  const off_t end = lseek(file, 0, SEEK_END);
  const size_t skipped = end <= 0 || (pread(file, &last, 1, end - 1) == 1 && last == '\n');
  errno = ENOSPC; /* what a short write means */
  const bool written =
      write(file, lines->data + skipped, lines->length - skipped) == (ssize_t)(lines->length - skipped) &&
      fsync(file) == 0;
  const int error = errno;
  close(file);
  return written ? J3D_OK : FAIL(J3D_ERROR_IO, "cannot write the winner log %s: %s", path, strerror(error));
}

static int bytes_replayed(sqlite3 *database, const char *name, int64_t *bytes) {
  *bytes = 0;
  return database_run(database, read_integer, bytes, "SELECT bytes_read FROM logs WHERE name = ?", "s", name);
}

static bool add_line(sqlite3_stmt *row, void *lines) {
  text_printf(lines, "\n%s", column_text(row, 0));
  return true;
}

/* A database that was copied without its log, or whose log has shrunk, may hold the only copy of a winner. */
static int restore_log(sqlite3 *database, void *cache) {
  const char *path = ((const Cache *)cache)->log;
  struct stat file;
  int64_t replayed;
  Text lines = {0};
  const char *slash = strrchr(path, '/');
  int code = bytes_replayed(database, slash ? slash + 1 : path, &replayed);
  if (code == SQLITE_OK && (stat(path, &file) != 0 || file.st_size < replayed))
    code = database_run(database, add_line, &lines, "SELECT record FROM winners", "");
  if (lines.length) {
    text_printf(&lines, "\n");
    append_to_log(path, &lines); /* a read-only place loses nothing by failing */
  }
  text_free(&lines);
  return code;
}

static int replay_changed_logs(sqlite3 *database, const char *stem, bool even_unchanged) {
  char folder[PATH_MAX], path[PATH_MAX];
  const char *slash = strrchr(stem, '/');
  DIR *listing = slash && FORMAT(folder, "%.*s/", (int)(slash - stem), stem) ? opendir(folder) : NULL;
  if (!listing)
    return SQLITE_OK;
  int code = SQLITE_OK;
  for (const struct dirent *entry; code == SQLITE_OK && (entry = readdir(listing));) {
    struct stat file;
    int64_t bytes_read;
    if (!starts_with(entry->d_name, slash + 1) || !ends_with(entry->d_name, ".log") ||
        !FORMAT(path, "%s%s", folder, entry->d_name) || stat(path, &file) != 0)
      continue;
    code = bytes_replayed(database, entry->d_name, &bytes_read);
    if (code == SQLITE_OK && (even_unchanged || bytes_read != file.st_size))
      code = replay_log(database, path, entry->d_name);
  }
  closedir(listing);
  return code;
}

typedef struct {
  Cache *cache;
  const Winner *like;
  Winners *found;
  bool met_damage;
} Find;

static bool collect(sqlite3_stmt *row, void *state) {
  Find *find = state;
  Winner winner;
  if (record_parse(column_text(row, 0), &winner))
    return winners_add(find->found, &winner) == J3D_OK;
  find->met_damage = true;
  return true;
}

static int select_winners(sqlite3 *database, void *state) {
  const Winner *like = ((const Find *)state)->like;
  if (!like)
    return database_run(database, collect, state,
                        "SELECT record FROM winners ORDER BY provisional, device, operation, problem, bucket",
                        "");
  return database_run(
      database, collect, state,
      "SELECT record FROM winners WHERE operation = ? AND device = ? AND problem = ? ORDER BY provisional",
      "sss", like->operation, like->device, like->problem);
}

/* A database that cannot be written still gives the winners that it has. */
static int catch_up_and_select(sqlite3 *database, void *state) {
  Find *find = state;
  for (bool mending = false;; mending = true) {
    winners_free(find->found);
    int replayed = restore_log(database, find->cache);
    if (replayed == SQLITE_OK)
      replayed = replay_changed_logs(database, find->cache->log_stem, mending);
    const int code = select_winners(database, find);
    if (code != SQLITE_OK || replayed != SQLITE_OK || !find->met_damage || mending)
      return code != SQLITE_OK ? code : replayed;
    set_message("a winner in %s is damaged; taking it from the log again", find->cache->path);
    cache_warn(find->cache);
  }
}

void cache_find_winners(Cache *cache, const Winner *like, Winners *found) {
  Winners own = {0}, logged = {0};
  if (*cache->path &&
      !database_use(cache, OWN_DATABASE, catch_up_and_select, &(Find){cache, like, &own, false}))
    database_use(cache, SCRATCH_DATABASE, catch_up_and_select, &(Find){cache, like, &logged, false});
  for (int i = 0; i < logged.count; i++)
    winners_add(found, &logged.items[i]);
  for (int i = 0; i < own.count; i++)
    winners_add(found, &own.items[i]);
  winners_free(&own);
  winners_free(&logged);
  database_use(cache, SHIPPED_DATABASE, select_winners, &(Find){cache, like, found, false});
}

typedef struct {
  const Cache *cache;
  const char *record;
} Store;

/* Catching up now spares the next reader a write. The insert covers a log that could not be written. */
static int catch_up_and_insert(sqlite3 *database, void *state) {
  const Store *store = state;
  const int code = replay_changed_logs(database, store->cache->log_stem, false);
  return code == SQLITE_OK ? insert_record(database, store->record) : code;
}

j3d_status cache_store_winner(Cache *cache, const Winner *winner) {
  if (!*cache->path)
    return FAIL(J3D_ERROR_IO, "there is no cache to keep the winner in; set JIT3D_CACHE to a file");
  Text line = {0};
  text_printf(&line, "\n");
  record_format(winner, &line);
  text_printf(&line, "\n");
  j3d_status status = text_status(&line);
  if (status == J3D_OK) {
    database_use(cache, OWN_DATABASE, restore_log, cache); /* appending would hide that the log was lost */
    status = append_to_log(cache->log, &line);
    if (status != J3D_OK)
      cache_warn(cache);
    line.data[line.length - 1] = '\0';
    if (database_use(cache, OWN_DATABASE, catch_up_and_insert, &(Store){cache, line.data + 1}))
      status = J3D_OK;
  }
  text_free(&line);
  return status;
}
