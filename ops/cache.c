/* jit3d/cache.h. */
#include <inttypes.h>

#include "autotune/winner_file.h"
#include "autotune/winners.h"
#include "ops/subject.h"

enum { MAX_EXPORT_BYTES = 16 << 20 };

j3d_status j3d_cache_binaries(j3d_context *context,
                              j3d_status (*visit)(void *user, const j3d_binary_entry *entry), void *user) {
  REQUIRE_POINTER(context);
  REQUIRE_POINTER(visit);
  return cache_list_binaries(&context->cache, visit, user);
}

static j3d_status describe_winner(const j3d_context *context, const Winner *winner, j3d_winner_entry *entry) {
  *entry = (j3d_winner_entry){.size = sizeof *entry,
                              .problem = {winner->operation, winner->problem, (int64_t)1 << winner->bucket},
                              .device = winner->device,
                              .target = winner->target,
                              .variant = winner->variant,
                              .timing = {(double)winner->run_ns / 1e3, (double)winner->prepare_ns / 1e3},
                              .provenance = winner->provenance,
                              .provisional = winner->provisional != 0};
  Subject subject;
  bool is_stale = true;
  j3d_status status = subject_open(context, &entry->problem, &subject);
  if (status == J3D_OK)
    status = winner_is_stale(&subject.space, winner, &is_stale);
  space_close(&subject.space);
  entry->stale = is_stale;
  return only_lack_of_memory(status);
}

j3d_status j3d_cache_winners(j3d_context *context,
                             j3d_status (*visit)(void *user, const j3d_winner_entry *entry), void *user) {
  REQUIRE_POINTER(context);
  REQUIRE_POINTER(visit);
  Winners winners = {0};
  j3d_status status = cache_find_winners(&context->cache, NULL, &winners);
  for (int i = 0; status == J3D_OK && i < winners.count; i++) {
    j3d_winner_entry entry;
    status = describe_winner(context, &winners.items[i], &entry);
    if (status == J3D_OK)
      status = visit(user, &entry);
  }
  winners_free(&winners);
  return status;
}

j3d_status j3d_cache_verify(j3d_context *context, j3d_text_visitor report, void *user) {
  REQUIRE_POINTER(context);
  return cache_verify(&context->cache, report, user);
}

j3d_status j3d_cache_prune(j3d_context *context, const j3d_prune_options *options, int64_t *dropped) {
  REQUIRE_POINTER(context);
  j3d_prune_options known = {0};
  int64_t unused;
  if (options)
    TRY(READ_SIZED(j3d_prune_options, &known, options));
  REQUIRE(known.max_bytes >= 0, "max_bytes is %" PRId64 "; expected 0 or more", known.max_bytes);
  return cache_prune(&context->cache, known.max_bytes ? known.max_bytes : INT64_MAX,
                     dropped ? dropped : &unused);
}

j3d_status j3d_cache_export(j3d_context *context, j3d_text_visitor visit, void *user, int64_t *count) {
  REQUIRE_POINTER(context);
  REQUIRE_POINTER(visit);
  TRY(cache_require_files(&context->cache));
  Winners winners = {0};
  Text yaml = {0};
  j3d_status status = cache_own_winners(&context->cache, &winners);
  if (status == J3D_OK && !winners.count && context->cache.is_failing)
    status = FAIL(J3D_ERROR_IO, "no winner could be read from %s", context->cache.path);
  if (status == J3D_OK)
    status = winner_file_write(&winners, &yaml);
  if (status == J3D_OK)
    status = visit(user, yaml.data);
  if (count)
    *count = status == J3D_OK ? winners.count : 0;
  text_free(&yaml);
  winners_free(&winners);
  return status;
}

/* An operation that is unknown here may be one that an application registers. */
static j3d_status add_imported(void *winners, Winner *winner, Node entry) {
  const Operation *operation;
  if (operation_find(winner->operation, &operation) == J3D_OK)
    TRY(winner_complete_problem(winner, operation, entry));
  return winners_add(winners, winner);
}

static j3d_status import_file(const char *path, Winners *winners) {
  REQUIRE_POINTER(path);
  Document document;
  Node root;
  j3d_status status = document_open_file(&document, path, MAX_EXPORT_BYTES, KEYS_AS_TYPED, &root);
  if (status == J3D_OK)
    status = winner_file_read(root, add_imported, winners);
  document_close(&document);
  return status;
}

j3d_status j3d_cache_merge(j3d_context *context, const char *const *paths, size_t count, int64_t *merged) {
  REQUIRE_POINTER(context);
  REQUIRE_POINTER(paths);
  Winners winners = {0};
  j3d_status status = J3D_OK;
  for (size_t i = 0; status == J3D_OK && i < count; i++)
    status = import_file(paths[i], &winners);
  if (status == J3D_OK)
    status = cache_merge_winners(&context->cache, &winners);
  if (merged)
    *merged = status == J3D_OK ? winners.count : 0;
  winners_free(&winners);
  return status;
}
