/* The verbs that only look: info, emit and cache. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/verbs.h"

static j3d_status show_template(void *user, const char *name) {
  if (((const Session *)user)->json)
    json_string(NULL, name);
  else
    printf(" %s", name);
  return J3D_OK;
}

bool verb_info(Session *session, const Arguments *arguments) {
  (void)arguments;
  const j3d_context_info *info = &session->info;
  const char *compiler;
  const bool can_compile = j3d_context_compiler(session->context, &compiler) == J3D_OK;
  if (!can_compile) {
    note("%s", j3d_last_error());
    compiler = "none";
  }
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_string("version", j3d_version());
    json_string("compiler", compiler);
    json_string("cache", info->cache);
    json_integer("wave_size", info->wave_size);
    json_integer("multiprocessors", info->multiprocessors);
    json_integer("shared_bytes", info->shared_bytes);
    json_integer("driver_version", info->driver_version);
    json_open("templates", '[');
    j3d_templates(show_template, session);
    json_close(']');
    json_close('}');
    return true;
  }
  printf("jit3d      %s\nbackend    %s\n", j3d_version(), info->backend);
  if (info->driver_version)
    printf("device     %s, %d multiprocessors, driver for CUDA %d.%d\n", info->device, info->multiprocessors,
           info->driver_version / 1000, info->driver_version % 1000 / 10);
  printf("target     %s, waves of %d, %d KiB of shared memory a block\n", info->target, info->wave_size,
         info->shared_bytes / 1024);
  printf("compiler   %s\ncache      %s\ntemplates ", compiler, *info->cache ? info->cache : "none");
  j3d_templates(show_template, session);
  putchar('\n');
  return true;
}

static j3d_status show_source(void *user, const char *source) {
  Session *session = user;
  if (session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_string("source", source);
    json_close('}');
  } else {
    fputs(source, stdout);
  }
  return J3D_OK;
}

bool verb_emit(Session *session, const Arguments *arguments) {
  char parameters[2048] = "";
  for (int i = 1; i < arguments->count; i++)
    snprintf(parameters + strlen(parameters), sizeof parameters - strlen(parameters), "%s ",
             arguments->positional[i]);
  const j3d_status status =
      j3d_emit(session->context, arguments->positional[0], parameters, show_source, session);
  return status == J3D_ERROR_ARGUMENT ? MISUSED("%s", j3d_last_error()) : ok(status);
}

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

bool verb_cache(Session *session, const Arguments *arguments) {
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
