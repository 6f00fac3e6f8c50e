/* The far end of a Pool: takes tasks from its standard input, a socket, and answers on it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/numbers.h"
#include "cli/jobs/start_up.h"
#include "cli/tune/tuning_input.h"
#include "cli/verbs.h"
#include "cli/workers.h"

/* A pool times one problem in its life, so the first task's tuner serves them all. */
typedef struct {
  Session *session;
  const Arguments *arguments;
  j3d_tuner *tuner;
} Bench;

static j3d_status noted(j3d_status status, Outcome *outcome) {
  if (status != J3D_OK)
    snprintf(outcome->message, sizeof outcome->message, "%s", j3d_last_error());
  return status;
}

static j3d_status open_tuner(Bench *bench, const Task *task, Outcome *outcome) {
  const j3d_problem problem = {task->operation, task->parameters, task->size};
  j3d_context *context = bench->session->context;
  if (!option(bench->arguments, "--data"))
    return noted(j3d_tuner_create(context, &problem, &bench->tuner), outcome);
  OwnData own;
  j3d_status status = J3D_ERROR_IO;
  if (own_data_read(bench->arguments, &own))
    status = noted(j3d_tuner_create_on(context, &problem, &own.data, &bench->tuner), outcome);
  else
    snprintf(outcome->message, sizeof outcome->message, "%s", failure_message());
  own_data_free(&own);
  return status;
}

/* J3D_ERROR_DEVICE has the pool replace this worker, whose memory a wrong kernel may have damaged. */
static j3d_status check(j3d_context *context, const Task *task, Outcome *outcome) {
  const j3d_case which = {"test", task->case_name, {task->operation, task->parameters, task->size}};
  const j3d_case_options options = {
      .size = sizeof options, .variant = task->variant, .padded = task->in_graph, .in_graph = task->in_graph};
  return noted(j3d_case_run(context, &which, &options), outcome) == J3D_OK ? J3D_OK : J3D_ERROR_DEVICE;
}

static j3d_status perform(Bench *bench, const Task *task, Outcome *outcome) {
  if (task->kind == TASK_COMPILE)
    return noted(j3d_compile_template(bench->session->context, task->operation, task->parameters), outcome);
  if (task->kind == TASK_CHECK)
    return check(bench->session->context, task, outcome);
  j3d_status status = bench->tuner ? J3D_OK : open_tuner(bench, task, outcome);
  const double start_us = now_us();
  if (status == J3D_OK)
    status = noted(j3d_tuner_try(bench->tuner, task->variant, &outcome->timing), outcome);
  outcome->wall_us = now_us() - start_us;
  return status;
}

static bool verb_worker(Session *session, const Arguments *arguments) {
  prctl(PR_SET_PDEATHSIG, SIGKILL); /* a hung kernel must not outlive the command */
  const char *scratch = option(arguments, "--scratch");
  if (scratch)
    setenv("TMPDIR", scratch, 1);
  Bench bench = {session, arguments, NULL};
  Task task;
  while (recv(STDIN_FILENO, &task, sizeof task, 0) == sizeof task) {
    Outcome outcome = {.ran = true};
    if (task.kind == TASK_START_UP) {
      start_up_perform(session, &task, &outcome);
    } else {
      const Counts before = session_counts(session);
      outcome.status = perform(&bench, &task, &outcome);
      const Counts after = session_counts(session);
      outcome.counts = (Counts){after.compiled - before.compiled, after.cache_hits - before.cache_hits, 0};
    }
    send(STDIN_FILENO, &outcome, sizeof outcome, MSG_NOSIGNAL);
  }
  j3d_tuner_destroy(bench.tuner);
  return true;
}

const Verb VERB_WORKER = {
    .name = "worker",
    .run = verb_worker,
    .need = NEEDS_COMPILER,
    .options = "--target= --scratch=",
    .usage = "",
};

const Verb VERB_DEVICE_WORKER = {
    .name = "device-worker",
    .run = verb_worker,
    .need = NEEDS_DEVICE,
    .options = "--target= " OWN_DATA_OPTIONS,
    .usage = "",
};
