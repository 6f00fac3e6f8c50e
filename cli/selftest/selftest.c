/* jit3d selftest. The checks run in workers, so that one that crashes or hangs is reported like any other. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/pattern.h"
#include "cli/selftest/findings.h"
#include "cli/verbs.h"

/* Compiling takes nearly all the time, but each worker also holds a context on the device. */
enum { MOST_DEFAULT_JOBS = 8 };

static bool keep_wanted(const Arguments *arguments, Checks *checks) {
  for (int i = 0; i < arguments->count; i++) {
    bool is_used = false;
    for (int check = 0; check < checks->count; check++)
      is_used |= pattern_matches(arguments->positional[i], checks->items[check].name);
    if (!is_used)
      return MISUSED("no check matches '%s'; their names begin with an operation that `jit3d ops` lists",
                     arguments->positional[i]);
  }
  int kept = 0;
  for (int i = 0; i < checks->count; i++)
    if (patterns_allow(arguments, checks->items[i].name))
      checks->items[kept++] = checks->items[i];
  checks->count = kept;
  return true;
}

/* Every kernel is compiled afresh, and nothing is kept. Workers inherit all this. */
static bool reopen_without_cache(Session *session) {
  j3d_context_options options = session->options;
  options.cache = "";
  unsetenv("JIT3D_SHIPPED_CACHE");
  unsetenv("JIT3D_FROZEN");
  unsetenv("JIT3D_RECORD");
  session_close(session);
  return session_open_with(session, &options);
}

static bool open_pool(Pool *pool, Session *session, const Arguments *arguments) {
  if (!pool_open(pool, session, arguments, false))
    return false;
  pool->needs_device = true;
  pool->verb = VERB_DEVICE_WORKER.name;
  if (!option(arguments, "--jobs") && pool->size > MOST_DEFAULT_JOBS)
    pool->size = MOST_DEFAULT_JOBS;
  return true;
}

/* Gives the check a task, unless choosing its variant already settles it. */
static bool prepare(Session *session, Check *check, Tasks *tasks) {
  if (!check_choose_variant(check, session->context)) {
    check->result = CHECK_FAILED;
    snprintf(check->message, sizeof check->message, "%s", failure_message());
  } else if (!*check->task.variant) {
    check->result = CHECK_SKIPPED;
  }
  return check->result != CHECK_PENDING || tasks_add(tasks, &check->task);
}

static void conclude(Check *check, const Outcome *outcome) {
  check->result = outcome->ran && outcome->status == J3D_OK ? CHECK_PASSED : CHECK_FAILED;
  snprintf(check->message, sizeof check->message, "%s", outcome->ran ? outcome->message : "it did not run");
}

static bool run_checks(Pool *pool, const Checks *checks, Tasks *tasks) {
  findings_print_machine(pool->session);
  for (int i = 0; i < checks->count; i++)
    if (!prepare(pool->session, &checks->items[i], tasks))
      return false;
  if (!pool_run(pool, tasks, "checking", INFINITY))
    return false;
  for (int i = 0, task = 0; task < tasks->count; i++)
    if (checks->items[i].result == CHECK_PENDING)
      conclude(&checks->items[i], &tasks->outcomes[task++]);
  const int failed = findings_print(pool->session, checks);
  return !failed || FAILED("%d of %d checks failed", failed, checks->count);
}

static bool verb_selftest(Session *session, const Arguments *arguments) {
  Checks checks;
  Pool pool = {0};
  Tasks tasks = {0};
  const bool fine = checks_list(&checks) && keep_wanted(arguments, &checks) &&
                    reopen_without_cache(session) && open_pool(&pool, session, arguments) &&
                    run_checks(&pool, &checks, &tasks);
  pool_close(&pool);
  tasks_free(&tasks);
  free(checks.items);
  return fine;
}

const Verb VERB_SELFTEST = {
    .name = "selftest",
    .run = verb_selftest,
    .need = NEEDS_DEVICE,
    .most_positional = MAX_ARGUMENTS,
    .options = "--target= --jobs= --deadline=",
    .usage = " [PATTERN]... [--jobs N] [--deadline SECONDS]",
    .summary = "check every operator on this device, with no cache, and print a report to send",
};
