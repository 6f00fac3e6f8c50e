#include "autotune/winners.h"

#include <inttypes.h>
#include <math.h>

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
  cache_find_winners(&context->cache, context->device ? &key : NULL, &found);
  j3d_status status = J3D_OK;
  for (int i = 0; status == J3D_OK && i < found.count; i++) {
    const Winner *winner = &found.items[i];
    if (same(winner->operation, key.operation) && same(winner->problem, key.problem) &&
        same(winner->backend, key.backend) && same(winner->target, key.target))
      status = winners_add(winners, winner);
  }
  winners_free(&found);
  return status;
}

static j3d_status add_shipped(Node entry, const Problem *problem, Winner winner, Winners *winners) {
  const char *operation, *parameters, *variant;
  int64_t size;
  TRY(node_check_mapping(entry, "operation, problem, size, variant"));
  TRY(node_string(node_get(entry, "operation"), &operation));
  TRY(node_string(node_get(entry, "problem"), &parameters));
  TRY(node_integer(node_get(entry, "size"), 1, INT64_MAX, &size));
  TRY(node_string(node_get(entry, "variant"), &variant));
  if (!same(operation, problem->operation->name))
    return J3D_OK;
  Params given = {0};
  Problem shipped;
  if (params_add(&given, "%s", parameters) != J3D_OK ||
      problem_make(problem->operation, &given, &shipped) != J3D_OK)
    return NODE_BLAME(node_get(entry, "problem"));
  winner.bucket = size_bucket(size);
  FORMAT(winner.variant, "%s", variant);
  return same(shipped.text, problem->text) ? winners_add(winners, &winner) : J3D_OK;
}

static j3d_status read_shipped(Node devices, const Winner *key, const Problem *problem, bool any_device,
                               Winners *winners) {
  TRY(node_check_mapping(devices, NULL));
  for (int i = 0; i < node_count(devices); i++) {
    const Node device = node_at(devices, i), entries = node_get(device, "winners");
    const char *target;
    TRY(node_check_mapping(device, "target, winners"));
    TRY(node_string(node_get(device, "target"), &target));
    TRY(node_check_list(entries));
    if (same(target, key->target) && (any_device || same(device.key, key->device)))
      for (int j = 0; j < node_count(entries); j++)
        TRY(add_shipped(node_at(entries, j), problem, *key, winners));
  }
  return J3D_OK;
}

j3d_status winners_shipped(const j3d_context *context, const Problem *problem, bool any_device,
                           Winners *winners) {
  const Winner key = key_of(context, problem);
  Document document;
  Node root;
  j3d_status status = document_open_config(&document, "winners.yaml", &root);
  if (status == J3D_OK)
    status = read_shipped(root, &key, problem, any_device, winners);
  document_close(&document);
  return status;
}

bool winner_is_stale(const Space *space, const Winner *winner) {
  const Backend *backend = backend_named(winner->backend);
  Target target;
  Digest today;
  return !backend || target_find(winner->target, &target) != J3D_OK ||
         candidate_fingerprint(space, winner->variant, &target, backend->vendor, &today) != J3D_OK ||
         !same(today.hex, winner->fingerprint.hex);
}

void winners_demote_stale(const Space *space, Winners *stored) {
  for (Winner *final = stored->items; final && final < stored->items + stored->count; final++)
    for (Winner *later = final + 1; !final->provisional && later < stored->items + stored->count; later++)
      if (later->bucket == final->bucket && later->created_us > final->created_us &&
          winner_is_stale(space, final)) {
        const Winner stale = *final;
        *final = *later;
        *later = stale;
      }
}

j3d_status winners_add_variants(j3d_context *context, const Space *space, int bucket, VariantList *list) {
  Winners winners = {0};
  j3d_status status = winners_stored(context, space->problem, &winners);
  if (status == J3D_OK)
    status = winners_shipped(context, space->problem, true, &winners);
  for (int i = 0; status == J3D_OK && i < winners.count; i++) {
    const Winner *winner = &winners.items[i];
    if ((bucket == ANY_BUCKET || winner->bucket == bucket) &&
        candidate_check_applies(context, space, winner->variant) == J3D_OK)
      status = variants_add(list, winner->variant);
  }
  winners_free(&winners);
  return status;
}

bool winners_have_final(const Space *space, const Winners *stored, int bucket) {
  for (int i = 0; i < stored->count; i++) {
    const Winner *winner = &stored->items[i];
    if (winner->bucket == bucket && !winner->provisional && !winner_is_stale(space, winner))
      return true;
  }
  return false;
}

j3d_status winner_make(j3d_context *context, const Space *space, int64_t size, const char *variant,
                       const j3d_timing *timing, bool provisional, Winner *winner) {
  Variant parsed;
  struct timespec now;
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
