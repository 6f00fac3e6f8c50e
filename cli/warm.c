/* jit3d warm: compiles everything that a manifest's problems may load, for each target. */
#include <math.h>
#include <stdio.h>

#include "cli/pool.h"
#include "cli/verbs.h"

static bool report_failures(const Tasks *tasks, const char *target) {
  int failures = 0;
  for (int i = 0; i < tasks->count; i++) {
    const Task *task = &tasks->items[i];
    if (tasks->outcomes[i].status != J3D_OK && failures++ == 0)
      note("%s %s, %s: %s", task->operation, task->parameters, task->variant, tasks->outcomes[i].message);
  }
  return !failures || FAILED("%d of %d variants could not be compiled for %s; the first is above", failures,
                             tasks->count, target);
}

static bool warm_target(Session *session, const Arguments *arguments, const j3d_problem *problems,
                        size_t count) {
  Pool pool;
  Tasks tasks = {0};
  const char *compiler;
  bool fine =
      pool_open(&pool, session, arguments, false) && ok(j3d_context_compiler(session->context, &compiler));
  for (size_t i = 0; fine && i < count; i++)
    fine = tasks_add_variants(&tasks, session, TASK_COMPILE, &problems[i], J3D_VARIANTS_REACHABLE);
  fine = fine && pool_run(&pool, &tasks, session->info.target, INFINITY) &&
         report_failures(&tasks, session->info.target);
  if (fine && !session->json) {
    show_progress(NULL, 0, 0);
    printf("%s (%s): %d variants of %zu problems; ", session->info.target, compiler, tasks.count, count);
    session_print_counts(session);
  }
  pool_close(&pool);
  tasks_free(&tasks);
  return fine;
}

static bool warm_other_target(Session *first, const Arguments *arguments, const char *target,
                              const j3d_problem *problems, size_t count) {
  j3d_context_options options = first->options;
  options.target = target;
  Session session = {.json = first->json};
  const bool fine =
      session_open_with(&session, &options) && warm_target(&session, arguments, problems, count);
  first->elsewhere.compiled += session.elsewhere.compiled;
  first->elsewhere.cache_hits += session.elsewhere.cache_hits;
  session_close(&session);
  return fine;
}

static bool verb_warm(Session *session, const Arguments *arguments) {
  j3d_manifest *manifest;
  const j3d_problem *problems;
  size_t count;
  bool fine = ok(j3d_manifest_load(arguments->positional[0], &manifest)) &&
              ok(j3d_manifest_problems(manifest, &problems, &count)) &&
              warm_target(session, arguments, problems, count);
  for (int i = 1; fine && option_at(arguments, "--target", i); i++)
    fine = warm_other_target(session, arguments, option_at(arguments, "--target", i), problems, count);
  if (fine && session->json) {
    json_open(NULL, '{');
    session_describe(session);
    json_integer("problems", (int64_t)count);
    json_close('}');
  }
  j3d_manifest_destroy(manifest);
  return fine;
}

const Verb VERB_WARM = {
    .name = "warm",
    .run = verb_warm,
    .need = NEEDS_TARGET,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target=+ --jobs= --deadline=",
    .usage = " MANIFEST.yaml [--target T]... [--jobs N] [--deadline SECONDS]",
    .summary = "compile a manifest's kernels into the cache; with --target, no GPU is needed",
};
