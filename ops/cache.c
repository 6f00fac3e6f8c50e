/* jit3d/cache.h. */
#include "autotune/winners.h"
#include "ops/subject.h"

j3d_status j3d_cache_binaries(j3d_context *context,
                              j3d_status (*visit)(void *user, const j3d_binary_entry *entry), void *user) {
  REQUIRE_POINTER(context);
  REQUIRE_POINTER(visit);
  return cache_list_binaries(&context->cache, visit, user);
}

static j3d_winner_entry describe_winner(const j3d_context *context, const Winner *winner) {
  j3d_winner_entry entry = {.problem = {winner->operation, winner->problem, (int64_t)1 << winner->bucket},
                            .device = winner->device,
                            .target = winner->target,
                            .variant = winner->variant,
                            .timing = {(double)winner->run_ns / 1e3, (double)winner->prepare_ns / 1e3},
                            .provenance = winner->provenance,
                            .provisional = winner->provisional != 0};
  Subject subject;
  entry.stale =
      subject_open(context, &entry.problem, &subject) != J3D_OK || winner_is_stale(&subject.space, winner);
  space_close(&subject.space);
  return entry;
}

j3d_status j3d_cache_winners(j3d_context *context,
                             j3d_status (*visit)(void *user, const j3d_winner_entry *entry), void *user) {
  REQUIRE_POINTER(context);
  REQUIRE_POINTER(visit);
  Winners winners = {0};
  j3d_status status = J3D_OK;
  cache_find_winners(&context->cache, NULL, &winners);
  for (int i = 0; status == J3D_OK && i < winners.count; i++) {
    const j3d_winner_entry entry = describe_winner(context, &winners.items[i]);
    status = visit(user, &entry);
  }
  winners_free(&winners);
  return status;
}
