/* jit3d cache. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/verbs.h"
#include "formats/io/file.h"

typedef struct {
  bool json, in_full;
  int winners, binaries;
  int64_t bytes;
} Listing;

static j3d_status show_winner(void *user, const j3d_winner_entry *winner) {
  Listing *listing = user;
  const j3d_problem *problem = &winner->problem;
  listing->winners++;
  if (listing->json) {
    json_open(NULL, '{');
    json_text("device", winner->device);
    json_text("target", winner->target);
    json_text("operation", problem->operation);
    json_text("problem", problem->parameters);
    json_int("size", problem->size);
    json_text("variant", winner->variant);
    json_number("us", winner->timing.run_us);
    json_number("prepare_us", winner->timing.prepare_us);
    json_bool("provisional", winner->provisional);
    json_bool("stale", winner->stale);
    json_text("provenance", winner->provenance);
    json_close('}');
  } else if (listing->in_full) {
    printf("winner  %s: %s%s%s, sizes to %" PRId64 "\n        %s, %.1f us%s%s\n", winner->device,
           problem->operation, *problem->parameters ? " " : "", problem->parameters, problem->size,
           winner->variant, winner->timing.run_us, winner->provisional ? ", provisional" : "",
           winner->stale ? ", stale" : "");
  }
  return J3D_OK;
}

static j3d_status show_binary(void *user, const j3d_binary_entry *binary) {
  Listing *listing = user;
  listing->binaries++;
  listing->bytes += binary->bytes;
  if (listing->json) {
    json_open(NULL, '{');
    json_text("key", binary->key);
    json_text("kernel", binary->kernel);
    json_text("backend", binary->backend);
    json_text("target", binary->target);
    json_text("compiler", binary->compiler);
    json_int("bytes", binary->bytes);
    json_bool("intact", binary->intact);
    json_close('}');
  } else if (listing->in_full) {
    printf("%s %-4s %-7s %7" PRId64 " B  %s\n", binary->intact ? "binary " : "DAMAGED", binary->backend,
           binary->target, binary->bytes, binary->kernel);
  }
  return J3D_OK;
}

static void open_report(Session *session) {
  json_open(NULL, '{');
  session_describe(session);
  json_text("cache", session->info.cache);
}

/* Ends the report with the cache's contents, or only their totals. */
static bool show_contents(Session *session, bool in_full) {
  Listing listing = {.json = session->json, .in_full = in_full};
  if (listing.json)
    json_open("winners", '[');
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
  return fine;
}

static bool list(Session *session, const Arguments *arguments) {
  (void)arguments;
  if (session->json)
    open_report(session);
  return show_contents(session, true);
}

typedef struct {
  bool json;
  int count;
} Faults;

static j3d_status show_fault(void *user, const char *fault) {
  Faults *faults = user;
  faults->count++;
  if (faults->json)
    json_text(NULL, fault);
  else
    printf("%s\n", fault);
  return J3D_OK;
}

static bool verify(Session *session, const Arguments *arguments) {
  (void)arguments;
  Faults faults = {.json = session->json};
  if (session->json) {
    open_report(session);
    json_open("faults", '[');
  }
  const bool sound = ok(j3d_cache_verify(session->context, show_fault, &faults));
  if (session->json)
    json_close(']');
  if (sound)
    return show_contents(session, false);
  if (session->json)
    json_close('}');
  return faults.count && FAILED("the cache is not sound; `jit3d cache prune` repairs what is damaged");
}

/* Reports one count, as JSON or with the words that follow it. */
static bool show_count(Session *session, const char *key, int64_t count, const char *words) {
  if (session->json) {
    open_report(session);
    json_int(key, count);
    json_close('}');
  } else {
    printf("%" PRId64 " %s\n", count, words);
  }
  return true;
}

/* Bytes, or with K, M or G powers of 1024. Leaves `bytes` alone if the option is absent. */
static bool size_option(const Arguments *arguments, const char *name, int64_t *bytes) {
  static const char UNITS[] = "KMG";
  const char *text = option(arguments, name);
  if (!text)
    return true;
  char *end;
  double value = strtod(text, &end);
  const char *unit = *end ? strchr(UNITS, toupper((unsigned char)*end)) : NULL;
  if (unit) {
    value = ldexp(value, 10 * (int)(unit - UNITS + 1));
    end += 1 + (end[1] == 'i');
  }
  end += toupper((unsigned char)*end) == 'B';
  if (!isdigit((unsigned char)*text) || *end || value >= 0x1p63)
    return MISUSED("%s is '%s', but must be a size such as 1000000, 800K, 500M or 1.5G", name, text);
  *bytes = (int64_t)fmax(value, 1); /* 0 would mean no limit */
  return true;
}

static bool prune(Session *session, const Arguments *arguments) {
  j3d_prune_options options = {.size = sizeof options};
  int64_t dropped;
  return size_option(arguments, "--max-size", &options.max_bytes) &&
         ok(j3d_cache_prune(session->context, &options, &dropped)) &&
         show_count(session, "dropped", dropped, "binaries dropped");
}

static void print_text(FILE *to, const void *text) { fputs(text, to); }

static j3d_status copy_text(void *copy, const char *text) {
  *(char **)copy = strdup(text);
  return J3D_OK;
}

static bool is_database(const char *path) {
  static const char MAGIC[] = "SQLite format 3";
  char start[sizeof MAGIC];
  struct stat kind;
  FILE *file = stat(path, &kind) == 0 && S_ISREG(kind.st_mode) ? fopen(path, "rbe") : NULL;
  if (!file)
    return false;
  const bool found = fread(start, sizeof start, 1, file) == 1 && memcmp(start, MAGIC, sizeof MAGIC) == 0;
  fclose(file);
  return found;
}

static bool export(Session *session, const Arguments *arguments) {
  const char *path = option(arguments, "-o");
  if (session->json && !path)
    return MISUSED("with --json, -o must name a file for the winners");
  if (path && is_database(path))
    return MISUSED("-o would replace the database %s with YAML; --cache names the one to export", path);
  if (path && has_extension(path, ".winners.log"))
    return MISUSED("-o %s is named like a winner log, which YAML would spoil", path);
  char *yaml = NULL;
  int64_t count;
  bool fine =
      ok(j3d_cache_export(session->context, copy_text, &yaml, &count)) && (yaml || FAILED("out of memory"));
  if (fine && path)
    fine = file_write(path, print_text, yaml) && show_count(session, "winners", count, "winners exported");
  else if (fine)
    print_text(stdout, yaml);
  free(yaml);
  return fine;
}

static bool merge(Session *session, const Arguments *arguments) {
  int64_t merged;
  return ok(j3d_cache_merge(session->context, arguments->positional + 1, arguments->count - 1, &merged)) &&
         show_count(session, "merged", merged, "winners merged");
}

typedef struct {
  const char *name;
  bool (*run)(Session *session, const Arguments *arguments);
  const char *option; /* that it alone takes */
  bool takes_files;
} Action;

static const Action ACTIONS[] = {{"list", list, "", false},
                                 {"verify", verify, "", false},
                                 {"prune", prune, "--max-size", false},
                                 {"export", export, "-o", false},
                                 {"merge", merge, "", true}};

static bool verb_cache(Session *session, const Arguments *arguments) {
  const Action *action = NULL;
  for (int i = 0; i < COUNT_OF(ACTIONS); i++)
    if (strcmp(ACTIONS[i].name, arguments->positional[0]) == 0)
      action = &ACTIONS[i];
  if (!action)
    return MISUSED("unknown cache action '%s'", arguments->positional[0]);
  for (const Action *other = ACTIONS; other < ACTIONS + COUNT_OF(ACTIONS); other++)
    if (other != action && option(arguments, other->option))
      return MISUSED("%s goes with %s, not with %s", other->option, other->name, action->name);
  if (action->takes_files != (arguments->count > 1))
    return action->takes_files ? MISUSED("name the files to %s", action->name)
                               : MISUSED("unexpected argument '%s'", arguments->positional[1]);
  return action->run(session, arguments);
}

const Verb VERB_CACHE = {
    .name = "cache",
    .run = verb_cache,
    .need = NEEDS_CACHE,
    .least_positional = 1,
    .most_positional = MAX_ARGUMENTS,
    .options = "--target= --max-size= -o=>",
    .usage = " list | verify | prune [--max-size SIZE] | export [-o FILE] | merge FILE...",
    .summary = "show, check or shrink the cache, or move its winners between machines as YAML",
};
