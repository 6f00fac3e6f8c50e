/* jit3d cache. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/verbs.h"

typedef struct {
  bool json, shows_intact;
  int winners, binaries, damaged;
  int64_t bytes;
} Listing;

static j3d_status show_winner(void *user, const j3d_winner_entry *winner) {
  Listing *listing = user;
  const j3d_problem *problem = &winner->problem;
  listing->winners++;
  if (listing->json) {
    json_open(NULL, '{');
    json_string("device", winner->device);
    json_string("target", winner->target);
    json_string("operation", problem->operation);
    json_string("problem", problem->parameters);
    json_integer("size", problem->size);
    json_string("variant", winner->variant);
    json_number("us", winner->timing.run_us);
    json_number("prepare_us", winner->timing.prepare_us);
    json_bool("provisional", winner->provisional);
    json_bool("stale", winner->stale);
    json_string("provenance", winner->provenance);
    json_close('}');
  } else if (listing->shows_intact) {
    printf("winner  %s: %s %s, sizes to %" PRId64 "\n        %s, %.1f us%s%s\n", winner->device,
           problem->operation, problem->parameters, problem->size, winner->variant, winner->timing.run_us,
           winner->provisional ? ", provisional" : "", winner->stale ? ", stale" : "");
  }
  return J3D_OK;
}

static j3d_status show_binary(void *user, const j3d_binary_entry *binary) {
  Listing *listing = user;
  listing->binaries++;
  listing->damaged += !binary->intact;
  listing->bytes += binary->bytes;
  if (listing->json) {
    json_open(NULL, '{');
    json_string("key", binary->key);
    json_string("kernel", binary->kernel);
    json_string("backend", binary->backend);
    json_string("target", binary->target);
    json_string("compiler", binary->compiler);
    json_integer("bytes", binary->bytes);
    json_bool("intact", binary->intact);
    json_close('}');
  } else if (listing->shows_intact || !binary->intact) {
    printf("%s %-4s %-7s %7" PRId64 " B  %s\n", binary->intact ? "binary " : "DAMAGED", binary->backend,
           binary->target, binary->bytes, binary->kernel);
  }
  return J3D_OK;
}

static bool verb_cache(Session *session, const Arguments *arguments) {
  const char *action = arguments->positional[0];
  Listing listing = {.json = session->json, .shows_intact = strcmp(action, "list") == 0};
  if (!listing.shows_intact && strcmp(action, "verify") != 0)
    return MISUSED("unknown cache action '%s'", action);
  if (!listing.shows_intact && access(session->info.cache, F_OK) != 0)
    return FAILED("there is no cache at '%s' to verify", session->info.cache);
  if (listing.json) {
    json_open(NULL, '{');
    session_describe(session);
    json_string("cache", session->info.cache);
    json_open("winners", '[');
  }
  bool fine = ok(j3d_cache_winners(session->context, show_winner, &listing));
  if (listing.json) {
    json_close(']');
    json_open("binaries", '[');
  }
  fine = fine && ok(j3d_cache_binaries(session->context, show_binary, &listing));
  if (listing.json) {
    json_close(']');
    json_close('}');
  } else if (fine) {
    printf("%s: %d winners, %d binaries of %" PRId64 " KiB\n", session->info.cache, listing.winners,
           listing.binaries, listing.bytes / 1024);
  }
  if (!fine || listing.shows_intact)
    return fine;
  if (listing.damaged)
    return FAILED("%d binaries are damaged; each is compiled again when it is next needed", listing.damaged);
  return !session_warnings() || FAILED("the cache was not sound; see the warning above");
}

const Verb VERB_CACHE = {
    .name = "cache",
    .run = verb_cache,
    .need = NEEDS_CACHE,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target=",
    .usage = " list|verify",
    .summary = "show the cache's winners and binaries, or check its binaries",
};
