#include "runtime/cache/database.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, APPLICATION_ID = 0x4a33644b /* "J3dK" */, STILL_LOCKED_PATIENCE_MS = 50 };

static const char TABLES[] =
    "CREATE TABLE IF NOT EXISTS binaries (key TEXT, compiler TEXT, compiler_version INTEGER,"
    " least_driver INTEGER, backend TEXT, target TEXT, kernel TEXT, created INTEGER, checksum TEXT,"
    " code BLOB, PRIMARY KEY (key, compiler));"
    "CREATE TABLE IF NOT EXISTS winners (operation TEXT, device TEXT, problem TEXT, backend TEXT,"
    " target TEXT, bucket INTEGER, provisional INTEGER, record TEXT,"
    " PRIMARY KEY (operation, device, problem, backend, target, bucket, provisional));";

/* Closing any descriptor of a file drops the process's locks on it, so one thread at a time opens caches.
 * A fork waits its turn too. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static void take_turn(void) { pthread_mutex_lock(&turn); }
static void end_turn(void) { pthread_mutex_unlock(&turn); }

enum { HEADER_BYTES = 72 };

/* What tells one state of a file from another. SQLite counts its commits in the header. */
typedef struct {
  int64_t device, inode, size, seconds, nanoseconds;
  unsigned char header[HEADER_BYTES];
} FileState;

/* Opening a database costs more than finding a row, and a model's plans find dozens in a row. */
static struct {
  sqlite3 *connection; /* or NULL */
  FileState file;
} peeked;

static void end_peeking(void) {
  sqlite3_close(peeked.connection);
  peeked.connection = NULL;
}

static void before_fork(void) {
  take_turn();
  end_peeking();
}

static void guard_forks(void) { pthread_atfork(before_fork, end_turn, end_turn); }

static void take_guarded_turn(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, guard_forks);
  take_turn();
}

void cache_let_go(void) {
  take_guarded_turn();
  end_peeking();
  end_turn();
}

void cache_warn(Cache *cache) {
  if (cache->warn && !atomic_exchange(&cache->warned, true))
    cache->warn(cache->user, j3d_last_error());
}

static uint32_t big_endian(const unsigned char *bytes) {
  return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/* Reads the header by hand: SQLite will not say whose a damaged file is, and only ours may be moved aside. */
static int check_header(const char *path, Access access, bool must_be_ours, FileState *state) {
  enum { USER_VERSION_AT = 60, APPLICATION_ID_AT = 68 };
  static const char MAGIC[] = "SQLite format 3";
  unsigned char *header = state->header;
  struct stat kind = {0};
  const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
  const int file = access == CREATE ? open_private(path, flags) : open(path, flags);
  if (file < 0)
    return FAIL(SQLITE_CANTOPEN, "%s", strerror(errno));
  const bool is_regular = fstat(file, &kind) == 0 && S_ISREG(kind.st_mode);
  *state = (FileState){(int64_t)kind.st_dev, (int64_t)kind.st_ino, kind.st_size,
                       kind.st_mtim.tv_sec,  kind.st_mtim.tv_nsec, {0}};
  const ssize_t got = is_regular ? read(file, header, HEADER_BYTES) : -1;
  const int error = errno;
  close(file);
  if (got < 0)
    return FAIL(SQLITE_CANTOPEN, "%s", is_regular ? strerror(error) : "it is not a regular file");
  if (got == 0)
    return access == CREATE ? SQLITE_OK : SQLITE_EMPTY;
  if (got < HEADER_BYTES || memcmp(header, MAGIC, sizeof MAGIC) != 0 ||
      big_endian(header + APPLICATION_ID_AT) != APPLICATION_ID)
    return must_be_ours
               ? FAIL(SQLITE_NOTADB, "its header is damaged")
               : FAIL(SQLITE_CANTOPEN,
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
  if (code != SQLITE_OK || version)
    return code;
  char script[sizeof TABLES + LINE_BYTES];
  FORMAT(script, "BEGIN IMMEDIATE; %s PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT", TABLES,
         APPLICATION_ID, FORMAT_VERSION);
  return sqlite3_exec(database, script, NULL, NULL, NULL);
}

static int open_without_locks(const char *path, sqlite3 **database) {
  Text uri = {0};
  text_printf(&uri, "file://");
  for (const char *at = path; *at; at++)
    text_printf(&uri, strchr("%?#", *at) ? "%%%02x" : "%c", *at);
  text_printf(&uri, "?immutable=1");
  const int code = uri.failed
                       ? SQLITE_NOMEM
                       : sqlite3_open_v2(uri.data, database, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
  text_free(&uri);
  return code;
}

static int peek(const char *path, const FileState *file, DatabaseWork work, void *state) {
  int code = peeked.connection ? SQLITE_OK : open_without_locks(path, &peeked.connection);
  peeked.file = *file;
  if (code == SQLITE_OK)
    code = work(peeked.connection, state);
  if (code != SQLITE_OK)
    end_peeking();
  return code;
}

static int work_under_locks(Cache *cache, const char *path, Access access, DatabaseWork work, void *state) {
  sqlite3 *database = NULL;
  int code = sqlite3_open_v2(path, &database, SQLITE_OPEN_READWRITE, NULL);
  if (code == SQLITE_OK)
    sqlite3_busy_timeout(database, cache->was_locked ? STILL_LOCKED_PATIENCE_MS : cache->lock_patience_ms);
  if (code == SQLITE_OK && access == CREATE)
    code = ensure_schema(database);
  if (code == SQLITE_OK)
    code = work(database, state);
  sqlite3_close(database);
  cache->was_locked |= code == SQLITE_BUSY;
  return code;
}

int database_access(Cache *cache, const char *path, Access access, DatabaseWork work, void *state) {
  FileState file = {0};
  take_guarded_turn();
  int code = check_header(path, access, cache->is_default && path == cache->path, &file);
  if (access != PEEK || memcmp(&file, &peeked.file, sizeof file) != 0)
    end_peeking();
  if (code == SQLITE_OK) {
    code =
        access == PEEK ? peek(path, &file, work, state) : work_under_locks(cache, path, access, work, state);
    if (code != SQLITE_OK)
      set_message("%s", sqlite3_errstr(code));
  }
  end_turn();
  return code == SQLITE_EMPTY ? SQLITE_OK : code;
}

/* Our statements are sound, so a plain error means that the schema is not. */
static bool means_damage(int code) {
  return code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR || code == SQLITE_CONSTRAINT;
}

static void warn_unusable(Cache *cache, const char *path) {
  prefix_message("cannot use the cache %s", path);
  cache_warn(cache);
}

static ino_t identity_of(const char *path) {
  struct stat file;
  return stat(path, &file) == 0 ? file.st_ino : 0;
}

j3d_status database_use(Cache *cache, DatabaseWork work, void *state) {
  if (!*cache->path)
    return J3D_ERROR_IO;
  const ino_t before = identity_of(cache->path);
  int code = database_access(cache, cache->path, CREATE, work, state);
  char kept[PATH_MAX];
  if (code != SQLITE_OK && identity_of(cache->path) != before) { /* another has replaced or deleted it */
    code = database_access(cache, cache->path, CREATE, work, state);
  } else if (means_damage(code) && set_aside(cache->path, kept)) {
    set_message("the cache was damaged, and is now %s; a new one takes its winners from the log", kept);
    cache_warn(cache);
    code = database_access(cache, cache->path, CREATE, work, state);
  }
  if (code != SQLITE_NOMEM) /* which says nothing of the file */
    cache->is_failing = code != SQLITE_OK;
  if (code == SQLITE_OK)
    return J3D_OK;
  warn_unusable(cache, cache->path);
  return code == SQLITE_NOMEM ? J3D_ERROR_MEMORY : J3D_ERROR_IO;
}

j3d_status database_peek_elsewhere(Cache *cache, const char *path, DatabaseWork work, void *state) {
  const int code = database_access(cache, path, PEEK, work, state);
  if (code == SQLITE_NOMEM)
    return OUT_OF_MEMORY();
  if (code == SQLITE_CANTOPEN || (code != SQLITE_OK && !can_write(path)))
    warn_unusable(cache, path);
  return J3D_OK;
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
  const int last_code = sqlite3_finalize(statement); /* tells of a column that there was no memory to read */
  return code == SQLITE_ROW || code == SQLITE_DONE ? last_code : code;
}

bool read_integer(sqlite3_stmt *row, void *integer) {
  *(int64_t *)integer = sqlite3_column_int64(row, 0);
  return false;
}

const char *column_text(sqlite3_stmt *statement, int column) {
  const unsigned char *text = sqlite3_column_text(statement, column);
  return text ? (const char *)text : "";
}

typedef struct {
  char *fault;
  bool lacked_memory;
} Verdict;

/* SQLite reports a page that it had no memory to read as a fault of the file. Only errno tells them apart. */
static bool read_verdict(sqlite3_stmt *row, void *state) {
  Verdict *verdict = state;
  verdict->lacked_memory = errno == ENOMEM;
  const char *text = column_text(row, 0), *newline = strrchr(text, '\n');
  if (!same(text, "ok"))
    format_into(verdict->fault, LINE_BYTES, "%s", newline ? newline + 1 : text);
  return false;
}

int database_find_damage(sqlite3 *database, char fault[LINE_BYTES]) {
  Verdict verdict = {fault, false};
  *fault = '\0';
  errno = 0;
  const int code = database_run(database, read_verdict, &verdict, "PRAGMA integrity_check(1)", "");
  return *fault && verdict.lacked_memory ? SQLITE_NOMEM : code;
}

/* SQLite does not notice a flipped bit inside a blob. */
bool binary_is_intact(sqlite3_stmt *row) {
  const void *code = sqlite3_column_blob(row, 1);
  return code && same(column_text(row, 0), digest_of(code, (size_t)sqlite3_column_bytes(row, 1)).hex);
}
