/* jit3d tune: for each problem, compiles the search space in parallel, times it in one process, and stores
 * the winner. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "cli/pool.h"
#include "cli/verbs.h"

typedef struct {
  int candidates, timed, rejected, best;
  int wrong; /* of the rejected, those that ran: the others may only have been unlucky */
} Result;

static bool is_provisional(const Result *result) {
  return result->timed + result->wrong < result->candidates;
}

/* Turns the tasks that compiled into timing tasks, in order, and drops the rest. */
static void keep_compiled(Tasks *tasks, Result *result) {
  int kept = 0;
  for (int i = 0; i < tasks->count; i++) {
    const Outcome *outcome = &tasks->outcomes[i];
    if (outcome->ran && outcome->status == J3D_OK) {
      tasks->items[kept] = tasks->items[i];
      tasks->items[kept++].kind = TASK_TIME;
    } else if (outcome->ran) {
      note("rejected %s: %s", tasks->items[i].variant, outcome->message);
      result->rejected++;
    }
  }
  tasks->count = kept;
}

static void rank(const Tasks *tasks, bool verbose, Result *result) {
  for (int i = 0; i < tasks->count && tasks->outcomes[i].ran; i++) {
    const Outcome *outcome = &tasks->outcomes[i];
    if (outcome->status != J3D_OK) {
      note("rejected %s: %s", tasks->items[i].variant, outcome->message);
      result->rejected++;
      result->wrong += outcome->status == J3D_ERROR_MISMATCH || outcome->status == J3D_ERROR_DEVICE;
      continue;
    }
    if (verbose)
      note("%10.2f us  %s", outcome->timing.run_us, tasks->items[i].variant);
    result->timed++;
    if (outcome->timing.run_us < tasks->outcomes[result->best].timing.run_us)
      result->best = i;
  }
}

/* Candidates are judged against the default, so nothing can go on without it. */
static bool run_in_pool(Session *session, const Arguments *arguments, const Tasks *tasks, double stop_us) {
  const bool timing = tasks->items[0].kind == TASK_TIME;
  char progress[2 * TEXT_BYTES];
  snprintf(progress, sizeof progress, "%s %s", timing ? "timing" : "compiling", tasks->items[0].parameters);
  Pool pool;
  const Tasks only_default = {tasks->items, tasks->outcomes, 1, 1},
              others = {tasks->items + 1, tasks->outcomes + 1, tasks->count - 1, 0};
  const bool fine =
      pool_open(&pool, session, arguments, timing) && pool_run(&pool, &only_default, progress, stop_us) &&
      (tasks->outcomes[0].status == J3D_OK ||
       FAILED("the default, %s, failed: %s", tasks->items[0].variant, tasks->outcomes[0].message)) &&
      pool_run(&pool, &others, progress, stop_us);
  pool_close(&pool);
  return fine;
}

static void show_result(Session *session, const j3d_problem *problem, const Tasks *tasks,
                        const Result *result) {
  show_progress(NULL, 0, 0);
  if (!session->json) {
    printf("%s %s, size %" PRId64 ": ", problem->operation, problem->parameters, problem->size);
    if (!result)
      puts("already tuned");
    else
      printf("%d of %d variants timed, %d rejected%s\n  default %10.1f us  %s\n  winner  %10.1f us  %s\n",
             result->timed, result->candidates, result->rejected,
             is_provisional(result) ? "; the winner is provisional" : "", tasks->outcomes[0].timing.run_us,
             tasks->items[0].variant, tasks->outcomes[result->best].timing.run_us,
             tasks->items[result->best].variant);
    fflush(stdout);
    return;
  }
  json_open(NULL, '{');
  json_string("operation", problem->operation);
  json_string("problem", problem->parameters);
  json_integer("size", problem->size);
  json_bool("already_tuned", !result);
  if (result) {
    json_integer("candidates", result->candidates);
    json_integer("timed", result->timed);
    json_integer("rejected", result->rejected);
    json_bool("provisional", is_provisional(result));
    json_number("default_us", tasks->outcomes[0].timing.run_us);
    json_number("winner_us", tasks->outcomes[result->best].timing.run_us);
    json_string("winner", tasks->items[result->best].variant);
  }
  json_close('}');
}

/* Compiling may take up to half of the time. A search that runs out of it leaves a provisional winner. */
static bool search(Session *session, const Arguments *arguments, const j3d_problem *problem, double stop_us,
                   Tasks *tasks) {
  if (!tasks_add_variants(tasks, session, TASK_COMPILE, problem, J3D_VARIANTS_ALL))
    return false;
  Result result = {.candidates = tasks->count};
  if (!run_in_pool(session, arguments, tasks, (now_us() + stop_us) / 2))
    return false;
  keep_compiled(tasks, &result);
  if (!run_in_pool(session, arguments, tasks, stop_us))
    return false;
  rank(tasks, option(arguments, "--verbose"), &result);

  if (!ok(j3d_winner_store(session->context, problem, tasks->items[result.best].variant,
                           &tasks->outcomes[result.best].timing, is_provisional(&result))))
    return false;
  show_result(session, problem, tasks, &result);
  return true;
}

static bool tune_problem(Session *session, const Arguments *arguments, const j3d_problem *problem,
                         double stop_us) {
  int tuned = 0;
  if (!option(arguments, "--force") && !ok(j3d_is_tuned(session->context, problem, &tuned)))
    return false;
  if (tuned) {
    show_result(session, problem, NULL, NULL);
    return true;
  }
  Tasks tasks = {0};
  const bool fine = search(session, arguments, problem, stop_us, &tasks);
  tasks_free(&tasks);
  return fine || (failure_exit_code() != EXIT_WRONG_CALL &&
                  FAILED("%s %s: %s", problem->operation, problem->parameters, failure_message()));
}

static bool verb_tune(Session *session, const Arguments *arguments) {
  j3d_manifest *manifest = NULL;
  const j3d_problem *problems;
  size_t count;
  int32_t budget = 0;
  if (!integer_option(arguments, "--budget", 1, 1, &budget) ||
      !ok(j3d_manifest_load(arguments->positional[0], &manifest)))
    return false;
  const double end_us = budget ? now_us() + budget * 1e6 : INFINITY;
  if (session->json) {
    json_open(NULL, '{');
    json_open("problems", '[');
  }
  bool fine = ok(j3d_manifest_problems(manifest, &problems, &count));
  for (size_t i = 0; fine && i < count; i++) {
    if (now_us() > end_us) {
      note("the budget ran out with %zu problems left untuned; give a larger one", count - i);
      break;
    }
    fine =
        tune_problem(session, arguments, &problems[i], now_us() + (end_us - now_us()) / (double)(count - i));
  }
  if (session->json) {
    json_close(']');
    session_describe(session);
    json_close('}');
  } else if (fine) {
    session_print_counts(session);
  }
  j3d_manifest_destroy(manifest);
  return fine;
}

const Verb VERB_TUNE = {
    .name = "tune",
    .run = verb_tune,
    .need = NEEDS_DEVICE,
    .least_positional = 1,
    .most_positional = 1,
    .options = "--target= --jobs= --deadline= --budget= --force --verbose",
    .usage = " MANIFEST.yaml [--budget SECONDS] [--jobs N] [--deadline SECONDS] [--force] [--verbose]",
    .summary = "time every variant of a manifest's problems and store the winners",
};
