#include "cli/workers.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cores.h"
#include "base/numbers.h"
#include "cli/scratch.h"
#include "formats/io/interrupt.h"

enum { TICK_MS = 200 };

Task task_for(TaskKind kind, const j3d_problem *problem) {
  Task task = {.kind = kind, .size = problem->size};
  snprintf(task.operation, sizeof task.operation, "%s", problem->operation);
  snprintf(task.parameters, sizeof task.parameters, "%s", problem->parameters);
  return task;
}

bool tasks_add(Tasks *tasks, const Task *task) {
  if (tasks->count == tasks->capacity) {
    const int capacity = 2 * tasks->capacity + 16;
    Task *items = realloc(tasks->items, capacity * sizeof *items);
    tasks->items = items ? items : tasks->items;
    Outcome *outcomes = realloc(tasks->outcomes, capacity * sizeof *outcomes);
    tasks->outcomes = outcomes ? outcomes : tasks->outcomes;
    if (!items || !outcomes)
      return FAILED("out of memory");
    tasks->capacity = capacity;
  }
  tasks->outcomes[tasks->count].ran = false;
  tasks->items[tasks->count++] = *task;
  return true;
}

void tasks_free(Tasks *tasks) {
  free(tasks->items);
  free(tasks->outcomes);
  *tasks = (Tasks){0};
}

bool pool_open(Pool *pool, Session *session, const Arguments *arguments, bool needs_device) {
  *pool = (Pool){.session = session,
                 .needs_device = needs_device,
                 .verb = needs_device ? "device-worker" : "worker",
                 .end_us = INFINITY,
                 .size = usable_cores(),
                 .deadline_seconds = DEFAULT_DEADLINE_SECONDS};
  const bool fine = integer_option(arguments, "--jobs", 1, 1, &pool->size) &&
                    integer_option(arguments, "--deadline", 1, 1, &pool->deadline_seconds);
  pool->size = needs_device ? 1 : (int32_t)min_i64(max_i64(pool->size, 1), MAX_WORKERS);
  for (int i = 0; i < MAX_WORKERS; i++)
    pool->workers[i].task = -1;
  return fine;
}

static bool start_worker(Pool *pool, Worker *worker) {
  const Session *session = pool->session;
  char program[PATH_MAX] = {0};
  const char *words[11 + MAX_WORKER_WORDS] = {program, pool->verb, "--backend", session->info.backend};
  int count = 4, ends[2];
  if (session->options.target || session_is_emulated(session) || !pool->needs_device) {
    words[count++] = "--target";
    words[count++] = session->info.target;
  }
  if (session->options.cache) {
    words[count++] = "--cache";
    words[count++] = session->options.cache;
  }
  if (!pool->needs_device && session_is_emulated(session) &&
      (*pool->scratch || scratch_make(pool->scratch))) {
    words[count++] = "--scratch";
    words[count++] = pool->scratch;
  }
  for (int i = 0; pool->words && pool->words[i]; i++)
    words[count++] = pool->words[i];
  if (readlink("/proc/self/exe", program, sizeof program - 1) < 0 ||
      socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    return FAILED("cannot start a worker: %s", strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int error = posix_spawn(&worker->process, program, &actions, NULL, (char *const *)words, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  worker->socket = ends[0];
  if (!error)
    return true;
  close(ends[0]);
  worker->process = 0;
  return FAILED("cannot start %s as a worker: %s", program, strerror(error));
}

/* Closing its socket asks an idle worker to end. Returns its wait status. */
static int stop_worker(Worker *worker, bool by_force) {
  int status = 0;
  if (by_force)
    kill(worker->process, SIGKILL);
  close(worker->socket);
  (void)TEMP_FAILURE_RETRY(waitpid(worker->process, &status, 0));
  *worker = (Worker){.task = -1};
  return status;
}

void pool_close(Pool *pool) {
  for (Worker *worker = pool->workers; worker < pool->workers + pool->size; worker++)
    if (worker->process)
      stop_worker(worker, worker->task >= 0);
  scratch_remove(pool->scratch);
}

bool pool_is_over(const Pool *pool) { return was_interrupted() || now_us() >= pool->end_us; }

static bool assign(Pool *pool, Worker *worker, const Tasks *tasks, int index) {
  if (!worker->process && !start_worker(pool, worker))
    return false;
  worker->task = index;
  worker->deadline_us = now_us() + pool->deadline_seconds * 1e6;
  send(worker->socket, &tasks->items[index], sizeof(Task), MSG_NOSIGNAL); /* a dead worker shows on reading */
  return true;
}

/* As by a scheduler, the terminal or a lack of memory: that says nothing of the task. */
static bool was_killed(int wait_status) {
  const int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  return number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGHUP;
}

static void collect(const Pool *pool, Worker *worker, bool is_overdue, Outcome *outcome) {
  if (!is_overdue &&
      TEMP_FAILURE_RETRY(recv(worker->socket, outcome, sizeof *outcome, 0)) == sizeof *outcome) {
    Counts *counts = &pool->session->elsewhere;
    counts->compiled += outcome->counts.compiled;
    counts->cache_hits += outcome->counts.cache_hits;
    counts->tuned += outcome->counts.tuned;
    worker->task = -1;
    if (outcome->status == J3D_ERROR_DEVICE)
      stop_worker(worker, true);
    return;
  }
  const int status = stop_worker(worker, is_overdue);
  *outcome =
      (Outcome){.ran = true,
                .was_overdue = is_overdue,
                .status = !is_overdue && was_killed(status) ? J3D_ERROR_UNAVAILABLE : J3D_ERROR_DEVICE};
  if (is_overdue)
    snprintf(outcome->message, sizeof outcome->message, "no answer within %d s; --deadline allows more",
             pool->deadline_seconds);
  else
    snprintf(outcome->message, sizeof outcome->message, "its worker process ended: %s",
             WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "see its message above");
}

/* Waits until some busy worker answers or is overdue, but for a tick at most. Returns how many tasks ended.
 */
static int await_outcomes(Pool *pool, const Tasks *tasks) {
  struct pollfd sockets[MAX_WORKERS];
  double first_deadline = pool->end_us;
  for (int i = 0; i < pool->size; i++) {
    const Worker *worker = &pool->workers[i];
    sockets[i] = (struct pollfd){.fd = worker->task >= 0 ? worker->socket : -1, .events = POLLIN};
    if (worker->task >= 0)
      first_deadline = fmin(first_deadline, worker->deadline_us);
  }
  poll(sockets, pool->size, (int)fmin(fmax((first_deadline - now_us()) / 1000 + 1, 0), TICK_MS));
  int ended = 0;
  for (int i = 0; i < pool->size && !was_interrupted(); i++) { /* the signal may have hit workers too */
    Worker *worker = &pool->workers[i];
    if (worker->task >= 0 && (sockets[i].revents || now_us() > worker->deadline_us)) {
      collect(pool, worker, !sockets[i].revents, &tasks->outcomes[worker->task]);
      ended++;
    }
  }
  return ended;
}

bool pool_run(Pool *pool, const Tasks *tasks, const char *progress, double stop_us) {
  for (int i = 0; i < tasks->count; i++)
    tasks->outcomes[i].ran = false;
  for (int started = 0, ended = 0;; ended += await_outcomes(pool, tasks)) {
    if (pool_is_over(pool)) {
      pool_close(pool);
      return true;
    }
    for (Worker *worker = pool->workers; worker < pool->workers + pool->size && started < tasks->count;
         worker++)
      if (worker->task < 0 && (started == 0 || now_us() < stop_us) && !assign(pool, worker, tasks, started++))
        return false;
    if (pool->tick)
      pool->tick(pool->user);
    else
      show_progress(progress, ended, tasks->count);
    if (ended == started)
      return true;
  }
}
