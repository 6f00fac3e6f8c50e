/* Worker processes under a deadline. A faulting kernel poisons its process, and hipRTC neither scales over
 * threads nor always returns, so compiling and timing happen in copies of this program. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "cli/session.h"

enum { MAX_WORKERS = 256, TEXT_BYTES = 256, DEFAULT_DEADLINE_SECONDS = 300 };

typedef enum { TASK_COMPILE, TASK_TIME, TASK_START_UP } TaskKind;

/* Both ends are the same program, so tasks and outcomes travel as they are. */
typedef struct {
  TaskKind kind;
  char operation[TEXT_BYTES / 4], parameters[TEXT_BYTES], variant[TEXT_BYTES];
  int64_t size;
  /* For TASK_START_UP: */
  char scan[PATH_MAX], cache[PATH_MAX];
  int bin_columns;
  j3d_tune_mode tune;
} Task;

typedef struct {
  bool ran;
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
  int32_t size, deadline_seconds;
  Worker workers[MAX_WORKERS];
} Pool;

/* Reads --deadline, and --jobs unless the workers need the device, which one at a time may use. */
bool pool_open(Pool *pool, Session *session, const Arguments *arguments, bool needs_device);
void pool_close(Pool *pool);

typedef struct {
  Task *items;
  Outcome *outcomes;
  int count, capacity;
} Tasks;

/* Adds a task of this kind for each of the problem's variants in the set. */
bool tasks_add_variants(Tasks *tasks, Session *session, TaskKind kind, const j3d_problem *problem,
                        j3d_variant_set set);
void tasks_free(Tasks *tasks);

/* Runs the first task alone, since it does the work that all share, and then the rest, starting none after
 * `stop_us` on the now_us clock. A task that fails, crashes or hangs only shows in its outcome. */
bool pool_run(Pool *pool, const Tasks *tasks, const char *progress, double stop_us);
