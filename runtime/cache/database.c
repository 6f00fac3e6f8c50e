#include "runtime/cache/database.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FORMAT_VERSION 1
#define APPLICATION_ID 1244881995 /* "J3dK" */
#define QUOTE(text) #text
#define DIGITS(number) QUOTE(number)

enum { BUSY_TIMEOUT_MS = 10000, STILL_BUSY_TIMEOUT_MS = 50 };

static const char SCHEMA[] =
    "BEGIN IMMEDIATE;"
    "CREATE TABLE IF NOT EXISTS binaries (key TEXT, compiler TEXT, compiler_version INTEGER,"
    "  least_driver INTEGER, backend TEXT, target TEXT, kernel TEXT, created INTEGER, checksum TEXT, code "
    "BLOB,"
    "  PRIMARY KEY (key, compiler));"
    "CREATE TABLE IF NOT EXISTS winners (operation TEXT, device TEXT, problem TEXT, bucket INTEGER,"
    "  provisional INTEGER, created INTEGER, record TEXT,"
    "  PRIMARY KEY (operation, device, problem, bucket, provisional));"
    "CREATE TABLE IF NOT EXISTS logs (name TEXT PRIMARY KEY, bytes_read INTEGER);"
    "PRAGMA application_id = " DIGITS(APPLICATION_ID) ";"
                                                      "PRAGMA user_version = " DIGITS(
                                                          FORMAT_VERSION) ";"
                                                                          "COMMIT;";

/* Closing any descriptor of a file drops the process's locks on it, so one thread at a time opens caches.
 * A fork waits its turn too. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static void take_turn(void) { pthread_mutex_lock(&turn); }
static void end_turn(void) { pthread_mutex_unlock(&turn); }
static void guard_forks(void) { pthread_atfork(take_turn, end_turn, end_turn); }

void cache_warn(Cache *cache) {
  if (cache->warn && !atomic_exchange(&cache->warned, true))
    cache->warn(cache->user, j3d_last_error());
}

int open_private(const char *path, int flags) {
  const int file = open(path, flags | O_CREAT | O_CLOEXEC, 0600);
  if (file >= 0 || errno != ENOENT)
    return file;
  char folder[PATH_MAX];
  for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
    if (FORMAT(folder, "%.*s", (int)(slash - path), path))
      mkdir(folder, 0700);
  return open(path, flags | O_CREAT | O_CLOEXEC, 0600);
}

static uint32_t big_endian(const unsigned char *bytes) {
  return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/* Reads the header by hand: SQLite will not say whose a damaged file is, and only ours may be moved aside. */
static int check_header(const char *path, bool create, bool must_be_ours) {
  enum { USER_VERSION_AT = 60, APPLICATION_ID_AT = 68, HEADER_BYTES = 72 };
  static const char MAGIC[] = "SQLite format 3";
  unsigned char header[HEADER_BYTES];
  const int file = create ? open_private(path, O_RDONLY) : open(path, O_RDONLY | O_CLOEXEC);
  const ssize_t got = file < 0 ? -1 : read(file, header, sizeof header);
  const int error = errno;
  if (file >= 0)
    close(file);
  if (got < 0)
    return FAIL(SQLITE_CANTOPEN, "%s", strerror(error));
  if (got == 0 && create)
    return SQLITE_OK;
  if (got < HEADER_BYTES || memcmp(header, MAGIC, sizeof MAGIC) != 0 ||
      big_endian(header + APPLICATION_ID_AT) != APPLICATION_ID)
    return FAIL(must_be_ours ? SQLITE_NOTADB : SQLITE_CANTOPEN,
                "it is not a jit3d cache, and was left as it is; move it or choose another file");
  if (big_endian(header + USER_VERSION_AT) > FORMAT_VERSION)
    return FAIL(SQLITE_CANTOPEN,
                "its format %u is newer than this jit3d's %d; upgrade or choose another file",
                big_endian(header + USER_VERSION_AT), FORMAT_VERSION);
  return SQLITE_OK;
}

static int ensure_schema(sqlite3 *database) {
  int64_t version = 0;
  const int code = database_run(database, read_integer, &version, "PRAGMA user_version", "");
  return code != SQLITE_OK || version ? code : sqlite3_exec(database, SCHEMA, NULL, NULL, NULL);
}

static int connect_and_work(Cache *cache, const char *path, bool writable, DatabaseWork work, void *state) {
  sqlite3 *database;
  int code = sqlite3_open_v2(path, &database, writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY, NULL);
  if (code == SQLITE_OK) {
    sqlite3_busy_timeout(database, cache->was_locked ? STILL_BUSY_TIMEOUT_MS : BUSY_TIMEOUT_MS);
    code = ensure_schema(database);
  }
  if (code == SQLITE_OK)
    code = work(database, state);
  sqlite3_close(database);
  cache->was_locked |= code == SQLITE_BUSY;
  if (code != SQLITE_OK)
    set_message("%s", sqlite3_errstr(code));
  return code;
}

/* Our statements are sound, so a plain error means that the schema is not. */
static bool means_damage(int code) {
  return code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;
}

static bool move_aside(Cache *cache) {
  char kept[PATH_MAX];
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (!FORMAT(kept, "%s.damaged-%lld.%09ld", cache->path, (long long)now.tv_sec, now.tv_nsec) ||
      rename(cache->path, kept) != 0)
    return false;
  set_message("the cache was damaged, and is now %s; a new one takes its winners from the log", kept);
  cache_warn(cache);
  return check_header(cache->path, true, false) == SQLITE_OK;
}

bool database_use(Cache *cache, Which which, DatabaseWork work, void *state) {
  const char *path = which == OWN_DATABASE       ? cache->path
                     : which == SHIPPED_DATABASE ? cache->shipped
                                                 : ":memory:";
  if (!*path)
    return false;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, guard_forks);
  take_turn();
  int code =
      which == SCRATCH_DATABASE ? SQLITE_OK : check_header(path, which == OWN_DATABASE, cache->is_default);
  if (code == SQLITE_OK)
    code = connect_and_work(cache, path, which != SHIPPED_DATABASE, work, state);
  if (which == OWN_DATABASE && means_damage(code) && move_aside(cache))
    code = connect_and_work(cache, path, true, work, state);
  end_turn();
  if (code != SQLITE_OK) {
    prefix_message("cannot use the cache %s", path);
    cache_warn(cache);
  }
  return code == SQLITE_OK;
}

int database_run(sqlite3 *database, RowVisitor visit, void *state, const char *sql, const char *types, ...) {
  sqlite3_stmt *statement;
  int code = sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
  va_list values;
  va_start(values, types);
  for (int i = 0; code == SQLITE_OK && types[i]; i++)
    if (types[i] == 's') {
      code = sqlite3_bind_text(statement, i + 1, va_arg(values, const char *), -1, SQLITE_STATIC);
    } else if (types[i] == 'i') {
      code = sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t));
    } else {
      const Text *blob = va_arg(values, const Text *);
      code = sqlite3_bind_blob64(statement, i + 1, blob->data, blob->length, SQLITE_STATIC);
    }
  va_end(values);
  if (code == SQLITE_OK)
    do
      code = sqlite3_step(statement);
    while (code == SQLITE_ROW && visit(statement, state));
  sqlite3_finalize(statement);
  return code == SQLITE_ROW || code == SQLITE_DONE ? SQLITE_OK : code;
}

bool read_integer(sqlite3_stmt *row, void *integer) {
  *(int64_t *)integer = sqlite3_column_int64(row, 0);
  return false;
}

const char *column_text(sqlite3_stmt *statement, int column) {
  const unsigned char *text = sqlite3_column_text(statement, column);
  return text ? (const char *)text : "";
}
