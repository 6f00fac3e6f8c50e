/* jit3d warm: compiles everything that a manifest's problems may load, for each target. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/tune/kernels.h"
#include "cli/tune/shard.h"
#include "cli/verbs.h"

typedef struct {
  const char *target;
  int variants, kernels;
  int failures;               /* of problems that could not be listed, and kernels that did not compile */
  char error[2 * TEXT_BYTES]; /* "" if all went well */
} Result;

/* One cause often fails many kernels, so only the first few are told. */
static void count_failure(Result *result, const char *name, const char *parameters, const char *message) {
  enum { MOST_TOLD = 3 };
  if (result->failures++ >= MOST_TOLD)
    return;
  if (strstr(message, parameters))
    note("%s: %s", result->target, message);
  else
    note("%s: %s %s: %s", result->target, name, parameters, message);
}

static bool add_problem(Session *session, const j3d_problem *problem, Tasks *kernels, Result *result) {
  VariantTexts variants;
  bool fine = variants_list(session, problem, J3D_VARIANTS_REACHABLE, &variants);
  for (int i = 0; fine && i < variants.count; i++)
    fine = kernels_add(kernels, session, problem, variants.items[i], &(Needs){0});
  result->variants += variants.count;
  free(variants.items);
  return fine;
}

static bool compile_all(Pool *pool, const Problems *problems, Result *result) {
  Tasks kernels = {0};
  for (const j3d_problem *problem = problems->items; problem < problems->items + problems->count; problem++)
    if (!add_problem(pool->session, problem, &kernels, result))
      count_failure(result, problem->operation, problem->parameters, failure_message());
  result->kernels = kernels.count;
  const bool ran = pool_run(pool, &kernels, result->target, INFINITY);
  for (int i = 0; ran && i < kernels.count; i++)
    if (kernels.outcomes[i].status != J3D_OK)
      count_failure(result, kernels.items[i].operation, kernels.items[i].parameters,
                    kernels.outcomes[i].message);
  tasks_free(&kernels);
  return ran && (!result->failures || FAILED("%d of its kernels or problems failed", result->failures));
}

static bool warm_target(Session *session, const Arguments *arguments, const Problems *problems,
                        Result *result) {
  Pool pool;
  const char *compiler;
  const bool fine = pool_open(&pool, session, arguments, false) &&
                    ok(j3d_context_compiler(session->context, &compiler)) &&
                    compile_all(&pool, problems, result);
  pool_close(&pool);
  if (fine && !session->json) {
    show_progress(NULL, 0, 0);
    printf("%s (%s): %d variants of %d problems; ", session->info.target, compiler, result->variants,
           problems->count);
    session_print_counts(session);
    fflush(stdout);
  }
  return fine;
}

static bool warm_other_target(Session *first, const Arguments *arguments, const Problems *problems,
                              Result *result) {
  j3d_context_options options = first->options;
  options.target = result->target;
  Session session = {.json = first->json};
  const bool fine =
      session_open_with(&session, &options) && warm_target(&session, arguments, problems, result);
  first->elsewhere.compiled += session.elsewhere.compiled;
  first->elsewhere.cache_hits += session.elsewhere.cache_hits;
  session_close(&session);
  return fine;
}

static void describe(Session *session, const Problems *problems, const Result *results, int count) {
  json_open(NULL, '{');
  json_open("targets", '[');
  for (const Result *result = results; result < results + count; result++) {
    json_open(NULL, '{');
    json_text("name", result->target);
    json_int("variants", result->variants);
    json_int("kernels", result->kernels);
    if (*result->error)
      json_text("error", result->error);
    json_close('}');
  }
  json_close(']');
  session_describe(session);
  json_int("problems", problems->count);
  json_close('}');
}

/* A target that fails does not stop the others. */
static bool warm_targets(Session *session, const Arguments *arguments, const Problems *problems) {
  Result results[MAX_ARGUMENTS];
  int count = 0, failed = 0;
  bool is_misused = false;
  for (; count == 0 || option_at(arguments, "--target", count); count++) {
    Result *result = &results[count];
    *result = (Result){.target = count ? option_at(arguments, "--target", count) : session->info.target};
    if ((count ? warm_other_target : warm_target)(session, arguments, problems, result))
      continue;
    if (count == 0 && failure_exit_code() == EXIT_WRONG_CALL)
      return false;
    is_misused |= failure_exit_code() == EXIT_WRONG_CALL;
    failed++;
    snprintf(result->error, sizeof result->error, "%s", failure_message());
    note("%s is not warmed: %s", result->target, failure_message());
  }
  if (session->json)
    describe(session, problems, results, count);
  if (failed)
    record_failure(is_misused ? EXIT_WRONG_CALL : 1, "%d of %d targets failed; see above", failed, count);
  return !failed;
}

static bool verb_warm(Session *session, const Arguments *arguments) {
  Manifest manifest = {0};
  Problems problems = {0};
  const bool fine = require_unfrozen() && manifest_load(arguments->positional[0], &manifest) &&
                    problems_copy(&manifest, &problems) &&
                    problems_keep_shard(&problems, BY_PARAMETERS, arguments) &&
                    warm_targets(session, arguments, &problems);
  if (fine && !problems.count)
    session_leave_cache(session);
  free(problems.items);
  manifest_close(&manifest);
  return fine;
}

const Verb VERB_WARM = {
    .name = "warm",
    .run = verb_warm,
    .need = NEEDS_TARGET,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target=+ --jobs= --deadline= --shard=",
    .usage = " MANIFEST.yaml|NETWORK [--target T]... [--shard I/N] [--jobs N] [--deadline SECONDS]",
    .summary = "compile a manifest's kernels into the cache; with --target, no GPU is needed",
};
