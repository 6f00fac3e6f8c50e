/* The far end of a Pool: takes tasks from its standard input, a socket, and answers on it. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/pool.h"
#include "cli/start_up.h"
#include "cli/verbs.h"

/* A pool times one problem in its life, so the first task's tuner serves them all. */
static j3d_status perform(Session *session, j3d_tuner **tuner, const Task *task, Outcome *outcome) {
  const j3d_problem problem = {task->operation, task->parameters, task->size};
  if (task->kind == TASK_COMPILE)
    return j3d_compile(session->context, &problem, task->variant);
  const j3d_status status = *tuner ? J3D_OK : j3d_tuner_create(session->context, &problem, tuner);
  return status == J3D_OK ? j3d_tuner_try(*tuner, task->variant, &outcome->timing) : status;
}

static bool verb_worker(Session *session, const Arguments *arguments) {
  (void)arguments;
  prctl(PR_SET_PDEATHSIG, SIGKILL); /* a hung kernel must not outlive the command */
  j3d_tuner *tuner = NULL;
  Task task;
  while (recv(STDIN_FILENO, &task, sizeof task, 0) == sizeof task) {
    Outcome outcome = {.ran = true};
    if (task.kind == TASK_START_UP) {
      start_up_perform(session, &task, &outcome);
    } else {
      const Counts before = session_counts(session);
      outcome.status = perform(session, &tuner, &task, &outcome);
      snprintf(outcome.message, sizeof outcome.message, "%s",
               outcome.status == J3D_OK ? "" : j3d_last_error());
      const Counts after = session_counts(session);
      outcome.counts = (Counts){after.compiled - before.compiled, after.cache_hits - before.cache_hits, 0};
    }
    send(STDIN_FILENO, &outcome, sizeof outcome, MSG_NOSIGNAL);
  }
  j3d_tuner_destroy(tuner);
  return true;
}

const Verb VERB_WORKER = {
    .name = "worker",
    .run = verb_worker,
    .need = NEEDS_TARGET,
    .options = "--target=",
    .usage = "",
};

const Verb VERB_DEVICE_WORKER = {
    .name = "device-worker",
    .run = verb_worker,
    .need = NEEDS_DEVICE,
    .options = "--target=",
    .usage = "",
};
