#include <string.h>

#include "runtime/cache/database.h"

/* SQLite does not notice a flipped bit inside a blob. Queries put the checksum and the code first. */
static bool is_intact(sqlite3_stmt *row) {
  const void *code = sqlite3_column_blob(row, 1);
  return code && same(column_text(row, 0), digest_of(code, (size_t)sqlite3_column_bytes(row, 1)).hex);
}

typedef struct {
  Cache *cache;
  BinaryQuery query;
  Text *binary;
} Find;

static bool take_if_intact(sqlite3_stmt *row, void *state) {
  Find *find = state;
  if (is_intact(row)) {
    if (find->query.skip-- > 0)
      return true;
    text_append(find->binary, sqlite3_column_blob(row, 1), (size_t)sqlite3_column_bytes(row, 1));
    return false;
  }
  set_message("the cached binary %s is damaged, and will be compiled again", find->query.key);
  cache_warn(find->cache);
  return true;
}

static int find_binary(sqlite3 *database, void *state) {
  const Find *find = state;
  return database_run(database, take_if_intact, state,
                      "SELECT checksum, code FROM binaries WHERE key = ?1 AND (?2 = 0 OR least_driver <= ?2)"
                      " AND (?3 IS NULL OR compiler = ?3) ORDER BY compiler_version DESC, created DESC",
                      "sis", find->query.key, (int64_t)find->query.driver_version, find->query.compiler);
}

bool cache_find_binary(Cache *cache, BinaryQuery query, Text *binary) {
  Find find = {cache, query, binary};
  database_use(cache, OWN_DATABASE, find_binary, &find);
  if (!binary->length)
    database_use(cache, SHIPPED_DATABASE, find_binary, &find);
  return binary->length > 0;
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

bool cache_store_binary(Cache *cache, const j3d_binary_entry *entry, const CompilerInfo *compiler,
                        const Text *binary) {
  return database_use(cache, OWN_DATABASE, store_binary, &(Store){entry, compiler, binary});
}

/* Rows are copied out first, so that the caller's visitor runs with no connection open. */
typedef struct {
  char texts[5][2 * LINE_BYTES];
  int64_t bytes;
  bool intact;
} Listed;

static bool copy_row(sqlite3_stmt *row, void *rows) {
  Listed listed = {.intact = is_intact(row), .bytes = sqlite3_column_bytes(row, 1)};
  for (int i = 0; i < COUNT_OF(listed.texts); i++)
    FORMAT(listed.texts[i], "%s", column_text(row, 2 + i));
  text_append(rows, &listed, sizeof listed);
  return true;
}

static int list_binaries(sqlite3 *database, void *rows) {
  text_free(rows);
  return database_run(database, copy_row, rows,
                      "SELECT checksum, code, key, kernel, backend, target, compiler FROM binaries"
                      " ORDER BY backend, target, kernel",
                      "");
}

j3d_status cache_list_binaries(Cache *cache, j3d_status (*visit)(void *user, const j3d_binary_entry *entry),
                               void *user) {
  Text rows = {0};
  const bool listed = !*cache->path || database_use(cache, OWN_DATABASE, list_binaries, &rows);
  j3d_status status = listed ? text_status(&rows) : J3D_ERROR_IO;
  for (size_t offset = 0; status == J3D_OK && offset < rows.length; offset += sizeof(Listed)) {
    const Listed *row = (const Listed *)(rows.data + offset);
    status = visit(user, &(j3d_binary_entry){row->texts[0], row->texts[1], row->texts[2], row->texts[3],
                                             row->texts[4], row->bytes, row->intact});
  }
  text_free(&rows);
  return status;
}
