#include "autotune/winners.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "autotune/winner_file.h"
#include "base/numbers.h"

int size_bucket(int64_t size) { return (int)min_i64(max_i64(ceil_log2(size), FIRST_BUCKET), LAST_BUCKET); }

static Winner key_of(const j3d_context *context, const Problem *problem) {
  Winner key = {0};
  FORMAT(key.operation, "%s", problem->operation->name);
  FORMAT(key.device, "%s", context->device_info.model);
  FORMAT(key.problem, "%s", problem->text);
  FORMAT(key.backend, "%s", context->backend->name);
  FORMAT(key.target, "%s", context->target.name);
  return key;
}

j3d_status winners_stored(j3d_context *context, const Problem *problem, Winners *winners) {
  const Winner key = key_of(context, problem);
  Winners found = {0};
  j3d_status status = cache_find_winners(&context->cache, &key, &found);
  for (int i = 0; status == J3D_OK && i < found.count; i++) {
    const Winner *winner = &found.items[i];
    if (same(winner->operation, key.operation) && same(winner->problem, key.problem) &&
        (!*key.device || same(winner->device, key.device)) && same(winner->backend, key.backend) &&
        same(winner->target, key.target))
      status = winners_add(winners, winner);
  }
  winners_free(&found);
  return status;
}

typedef struct {
  const Operation *operation;
  const char *target;
  Winners *found;
} Reading;

static j3d_status add_if_wanted(void *state, Winner *winner, Node entry) {
  const Reading *reading = state;
  if (!same(winner->operation, reading->operation->name) || !same(winner->target, reading->target))
    return J3D_OK;
  TRY(winner_complete_problem(winner, reading->operation, entry));
  return winners_add(reading->found, winner);
}

static j3d_status read_shipped(const j3d_context *context, const Operation *operation, Winners *read) {
  Document document;
  Node root;
  j3d_status status = document_open_config(&document, "winners.yaml", &root);
  if (status == J3D_OK)
    status = winner_file_read(root, add_if_wanted, &(Reading){operation, context->target.name, read});
  document_close(&document);
  winners_settle(read);
  return status;
}

/* Under the context's `winners_lock`. A file in JIT3D_CONFIG_DIR may have been edited, so it is read again.
 */
static j3d_status find_shipped(j3d_context *context, const Operation *operation, const Winners **found) {
  ShippedWinners *shipped = context->shipped_winners;
  while (shipped && !same(shipped->operation, operation->name))
    shipped = shipped->next;
  if (!shipped) {
    if (!(shipped = calloc(1, sizeof *shipped)))
      return OUT_OF_MEMORY();
    FORMAT(shipped->operation, "%s", operation->name);
    shipped->next = context->shipped_winners;
    context->shipped_winners = shipped;
  }
  *found = &shipped->winners;
  const bool is_built_in = !resource_has_config("winners.yaml");
  if (shipped->is_built_in && is_built_in)
    return J3D_OK;
  shipped->winners.count = 0;
  shipped->is_built_in = false;
  TRY(read_shipped(context, operation, &shipped->winners));
  shipped->is_built_in = is_built_in;
  return J3D_OK;
}

j3d_status winners_shipped(j3d_context *context, const Problem *problem, bool any_device, Winners *winners) {
  const Winners *all = NULL;
  pthread_mutex_lock(&context->winners_lock);
  j3d_status status = find_shipped(context, problem->operation, &all);
  for (int i = 0; status == J3D_OK && i < all->count; i++)
    if (same(all->items[i].problem, problem->text) &&
        (any_device || same(all->items[i].device, context->device_info.model)))
      status = winners_add(winners, &all->items[i]);
  pthread_mutex_unlock(&context->winners_lock);
  return status;
}

j3d_status winner_is_stale(const Space *space, const Winner *winner, bool *is_stale) {
  const Backend *backend = backend_named(winner->backend);
  Target target;
  Digest today;
  j3d_status status = backend ? target_find(winner->target, &target) : J3D_ERROR_UNSUPPORTED;
  if (status == J3D_OK)
    status = candidate_fingerprint(space, winner->variant, &target, backend->vendor, &today);
  *is_stale = status != J3D_OK || !same(today.hex, winner->fingerprint.hex);
  return only_lack_of_memory(status);
}

j3d_status winners_demote_stale(const Space *space, Winners *stored) {
  for (Winner *final = stored->items; final && final < stored->items + stored->count; final++)
    for (Winner *later = final + 1; !final->provisional && later < stored->items + stored->count; later++) {
      bool is_stale = false;
      if (later->bucket == final->bucket && later->created_us > final->created_us && *final->fingerprint.hex)
        TRY(winner_is_stale(space, final, &is_stale));
      if (is_stale) {
        const Winner stale = *final;
        *final = *later;
        *later = stale;
      }
    }
  return J3D_OK;
}

j3d_status winners_add_variants(j3d_context *context, const Space *space, int bucket, VariantList *list) {
  Winners winners = {0};
  j3d_status status = winners_stored(context, space->problem, &winners);
  if (status == J3D_OK)
    status = winners_shipped(context, space->problem, true, &winners);
  for (int i = 0; status == J3D_OK && i < winners.count; i++) {
    const Winner *winner = &winners.items[i];
    if (bucket != ANY_BUCKET && winner->bucket != bucket)
      continue;
    status = candidate_check_applies(context, space, winner->variant);
    status = status == J3D_OK ? variants_add(list, winner->variant) : only_lack_of_memory(status);
  }
  winners_free(&winners);
  return status;
}

j3d_status winners_have_final(const Space *space, const Winners *stored, int bucket, bool *have) {
  *have = false;
  for (int i = 0; !*have && i < stored->count; i++) {
    const Winner *winner = &stored->items[i];
    bool is_stale = true;
    if (winner->bucket == bucket && !winner->provisional)
      TRY(winner_is_stale(space, winner, &is_stale));
    *have = !is_stale;
  }
  return J3D_OK;
}

static bool is_duration(double us) { return us >= 0 && us < 1e15; }

j3d_status winner_make(j3d_context *context, const Space *space, int64_t size, const char *variant,
                       const j3d_timing *timing, bool provisional, Winner *winner) {
  Variant parsed;
  struct timespec now;
  REQUIRE(is_duration(timing->run_us) && is_duration(timing->prepare_us),
          "the timing is %g us and %g us to prepare; expected durations from 0 up", timing->run_us,
          timing->prepare_us);
  *winner = key_of(context, space->problem);
  TRY(space_parse_variant(space, variant, &parsed));
  TRY(candidate_fingerprint(space, variant, &context->target, context->backend->vendor,
                            &winner->fingerprint));
  clock_gettime(CLOCK_REALTIME, &now);
  winner->bucket = size_bucket(size);
  winner->provisional = provisional;
  winner->run_ns = llround(timing->run_us * 1e3);
  winner->prepare_ns = llround(timing->prepare_us * 1e3);
  winner->created_us = now.tv_sec * 1000000 + now.tv_nsec / 1000;
  FORMAT(winner->variant, "%s", parsed.text);
  FORMAT(winner->provenance, "jit3d " J3D_VERSION ", driver %d, size %" PRId64,
         context->device_info.driver_version, size);
  return J3D_OK;
}
