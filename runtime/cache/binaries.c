#include <string.h>

#include "runtime/cache/database.h"

typedef struct {
  BinaryQuery query;
  Text *binary;
  bool met_damage, goes_on;
} Find;

static bool take_if_intact(sqlite3_stmt *row, void *state) {
  Find *find = state;
  const bool is_intact = binary_is_intact(row) && same(column_text(row, 2), find->query.key);
  find->met_damage |= !is_intact;
  find->goes_on = !is_intact || find->query.skip-- > 0;
  if (!find->goes_on)
    text_append(find->binary, sqlite3_column_blob(row, 1), (size_t)sqlite3_column_bytes(row, 1));
  return false;
}

/* A flipped bit in the index can lead to another kernel's row, so the key is read from the row itself. Only
 * the rows' numbers are sorted, since a sort copies all that it is given. */
static int find_binary(sqlite3 *database, void *state) {
  Find *find = state;
  int code = SQLITE_OK;
  find->goes_on = true;
  for (int64_t rank = 0; code == SQLITE_OK && find->goes_on; rank++) {
    find->goes_on = false;
    code = database_run(database, take_if_intact, state,
                        "SELECT checksum, code, key FROM binaries WHERE rowid = (SELECT rowid FROM binaries"
                        " WHERE key = ?1 AND (?2 = 0 OR least_driver <= ?2) AND (?3 IS NULL OR compiler = ?3)"
                        " ORDER BY compiler_version DESC, created DESC LIMIT 1 OFFSET ?4)",
                        "sisi", find->query.key, (int64_t)find->query.driver_version, find->query.compiler,
                        rank);
  }
  return code;
}

static j3d_status find_elsewhere(Cache *cache, Paths (*list)(const Cache *cache), Find *find) {
  Paths paths = find->binary->length ? (Paths){0} : list(cache);
  j3d_status status = text_status(&paths);
  for (const char *path = NULL; status == J3D_OK && !find->binary->length && next_string(&paths, &path);)
    status = database_peek_elsewhere(cache, path, find_binary, find);
  text_free(&paths);
  return status;
}

static j3d_status find_anywhere(Cache *cache, BinaryQuery query, Text *binary) {
  Find find = {.query = query, .binary = binary};
  const int code = database_access(cache, cache->path, PEEK, find_binary, &find);
  if (code == SQLITE_NOMEM)
    return OUT_OF_MEMORY();
  TRY(find_elsewhere(cache, other_databases, &find));
  TRY(find_elsewhere(cache, shipped_databases, &find));
  if (binary->length)
    return J3D_OK;
  if (!is_absent(cache->path) &&
      (code != SQLITE_OK || can_write(cache->path))) { /* a write may have hidden it */
    find = (Find){.query = query, .binary = binary};
    TRY(only_lack_of_memory(database_use(cache, find_binary, &find)));
  }
  if (find.met_damage && !binary->length) {
    set_message("the cached binary %s is damaged, and must be compiled again", query.key);
    cache_warn(cache);
  }
  return J3D_OK;
}

bool cache_find_binary(Cache *cache, BinaryQuery query, Text *binary) {
  if (find_anywhere(cache, query, binary) != J3D_OK)
    binary->failed = true;
  return binary->length && !binary->failed;
}

typedef struct {
  const j3d_binary_entry *entry;
  const CompilerInfo *compiler;
  const Text *binary;
} Store;

/* One statement takes the write lock at once, as BEGIN IMMEDIATE would. */
static int store_binary(sqlite3 *database, void *state) {
  const Store *store = state;
  const Digest checksum = digest_of(store->binary->data, store->binary->length);
  return database_run(
      database, NULL, NULL,
      "INSERT OR REPLACE INTO binaries VALUES (?, ?, ?, ?, ?, ?, ?, strftime('%s', 'now'), ?, ?)",
      "ssiisssst", store->entry->key, store->compiler->name, (int64_t)store->compiler->version,
      (int64_t)store->compiler->least_driver, store->entry->backend, store->entry->target,
      store->entry->kernel, checksum.hex, store->binary);
}

j3d_status cache_store_binary(Cache *cache, const j3d_binary_entry *entry, const CompilerInfo *compiler,
                              const Text *binary) {
  return database_use(cache, store_binary, &(Store){entry, compiler, binary});
}

/* At most once a day, so that warming a warm cache writes nothing. */
static int renew_binary(sqlite3 *database, void *state) {
  const BinaryQuery *query = state;
  return database_run(database, NULL, NULL,
                      "UPDATE binaries SET created = strftime('%s', 'now')"
                      " WHERE key = ? AND compiler = ? AND created < strftime('%s', 'now') - 86400",
                      "ss", query->key, query->compiler);
}

j3d_status cache_renew_binary(Cache *cache, const char *key, const char *compiler) {
  BinaryQuery query = {.key = key, .compiler = compiler};
  if (can_write(cache->path) &&
      database_access(cache, cache->path, INSPECT, renew_binary, &query) == SQLITE_NOMEM)
    return OUT_OF_MEMORY();
  return J3D_OK;
}

/* Rows are copied out first, so that the caller's visitor runs with no connection open. */
typedef struct {
  char texts[5][2 * LINE_BYTES];
  int64_t bytes;
  bool intact;
} Listed;

static bool copy_row(sqlite3_stmt *row, void *rows) {
  Listed listed = {.intact = binary_is_intact(row), .bytes = sqlite3_column_bytes(row, 1)};
  for (int i = 0; i < COUNT_OF(listed.texts); i++)
    FORMAT(listed.texts[i], "%s", column_text(row, 2 + i));
  text_append(rows, &listed, sizeof listed);
  return true;
}

static int list_binaries(sqlite3 *database, void *rows) {
  return database_run(database, copy_row, rows,
                      "SELECT checksum, code, key, kernel, backend, target, compiler FROM binaries"
                      " ORDER BY backend, target, kernel",
                      "");
}

static int list_own_binaries(sqlite3 *database, void *rows) {
  text_free(rows); /* those of a file that proved damaged */
  return list_binaries(database, rows);
}

j3d_status cache_list_binaries(Cache *cache, j3d_status (*visit)(void *user, const j3d_binary_entry *entry),
                               void *user) {
  Text rows = {0};
  Paths others = other_databases(cache);
  j3d_status status = text_status(&others);
  if (status == J3D_OK && !is_absent(cache->path))
    status = database_use(cache, list_own_binaries, &rows);
  for (const char *path = NULL; status == J3D_OK && next_string(&others, &path);)
    status = database_peek_elsewhere(cache, path, list_binaries, &rows);
  text_free(&others);
  if (status == J3D_OK)
    status = text_status(&rows);
  for (size_t offset = 0; status == J3D_OK && offset < rows.length; offset += sizeof(Listed)) {
    const Listed *row = (const Listed *)(rows.data + offset);
    status =
        visit(user, &(j3d_binary_entry){sizeof(j3d_binary_entry), row->texts[0], row->texts[1], row->texts[2],
                                        row->texts[3], row->texts[4], row->bytes, row->intact});
  }
  text_free(&rows);
  return status;
}
