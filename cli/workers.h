/* Worker processes under a deadline. A faulting kernel poisons its process, and hipRTC neither scales over
 * threads nor always returns, so compiling and timing happen in copies of this program. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "cli/session.h"

enum { MAX_WORKERS = 256, MAX_WORKER_WORDS = 16, TEXT_BYTES = 256, DEFAULT_DEADLINE_SECONDS = 300 };

typedef enum { TASK_COMPILE, TASK_TIME, TASK_CHECK, TASK_START_UP } TaskKind;

/* Both ends are the same program, so tasks and outcomes travel as they are. */
typedef struct {
  TaskKind kind;
  char operation[TEXT_BYTES / 4]; /* or for TASK_COMPILE a template */
  char parameters[TEXT_BYTES], variant[TEXT_BYTES];
  int64_t size;
  /* For TASK_CHECK: */
  char case_name[TEXT_BYTES];
  bool in_graph; /* and with padded rows */
  /* For TASK_START_UP: */
  char scan[PATH_MAX], cache[PATH_MAX];
  int bin_columns;
  j3d_tune_mode tune;
} Task;

Task task_for(TaskKind kind, const j3d_problem *problem);

typedef struct {
  bool ran, was_overdue;
  j3d_status status;
  j3d_timing timing;
  double wall_us;
  int64_t sites;
  Counts counts;
  char message[2048]; /* why it failed, or for TASK_START_UP the variant */
} Outcome;

typedef struct {
  pid_t process; /* 0 until it is needed */
  int socket;
  int task; /* -1 when idle */
  double deadline_us;
} Worker;

typedef struct {
  Session *session; /* workers take its backend, target and cache, and add to its counts */
  bool needs_device;
  char scratch[PATH_MAX]; /* for the files of a compiler that is killed; "" until it is needed */

  /* These may be changed after opening. */
  const char *verb;         /* that its workers run */
  const char *const *words; /* more of their arguments, up to a NULL */
  int32_t size, deadline_seconds;
  double end_us;            /* when tasks are abandoned, on the now_us clock */
  void (*tick)(void *user); /* called a few times a second, in place of showing progress */
  void *user;

  Worker workers[MAX_WORKERS];
} Pool;

/* Reads --deadline, and --jobs unless the workers need the device, which one at a time may use. */
bool pool_open(Pool *pool, Session *session, const Arguments *arguments, bool needs_device);
/* Ends the workers. The pool can still be used, and then starts new ones. */
void pool_close(Pool *pool);

typedef struct {
  Task *items;
  Outcome *outcomes;
  int count, capacity;
} Tasks;

bool tasks_add(Tasks *tasks, const Task *task);
void tasks_free(Tasks *tasks);

/* Whether its `end_us` has come or the command was interrupted. */
bool pool_is_over(const Pool *pool);

/* Runs the tasks in order, starting none but the first after `stop_us`, and abandoning them all once the pool
 * is over. A task that fails, crashes or hangs only shows in its outcome: J3D_ERROR_DEVICE for the last two,
 * but J3D_ERROR_UNAVAILABLE if its worker was killed from outside. */
bool pool_run(Pool *pool, const Tasks *tasks, const char *progress, double stop_us);
