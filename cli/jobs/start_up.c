#include "cli/jobs/start_up.h"

#include <errno.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "cli/jobs/conv_job.h"
#include "cli/jobs/scan_sites.h"

enum { CHANNELS = 64 };

/* The inputs come from the worker's own session, and the clock starts with a second one. */
static bool time_first_result(Session *outer, Session *timed, const Task *task, ConvJob *job,
                              Outcome *outcome) {
  j3d_context_options options = outer->options;
  options.cache = task->cache;
  options.shipped_cache = "";
  options.tune = task->tune;
  const double start = now_us();
  if (!session_open_with(timed, &options) || !conv_job_start(job, timed, NULL) ||
      !ok(j3d_stream_wait(timed->context, NULL)))
    return false;
  outcome->wall_us = now_us() - start;
  outcome->counts = session_counts(timed);
  outcome->sites = job->layer->sites.count;
  snprintf(outcome->message, sizeof outcome->message, "%s (%s)", job->choice.variant, job->choice.origin);
  return conv_job_check(job, timed) && session_time(timed, conv_job_convolve, job, &outcome->timing.run_us);
}

void start_up_perform(Session *session, const Task *task, Outcome *outcome) {
  ConvCase layer = {.kernel = {3, 3, 3}, .dtype = J3D_F16, .in_channels = CHANNELS, .out_channels = CHANNELS};
  ConvJob job = {0};
  Session timed = {0};
  if (!scan_sites(*task->scan ? task->scan : NULL, task->bin_columns, task->size, &layer.sites) ||
      !(conv_case_randomise(&layer, &(Random){2}) || FAILED("out of memory")) ||
      !conv_job_upload(&job, session, &layer) || !time_first_result(session, &timed, task, &job, outcome)) {
    outcome->status = J3D_ERROR_DEVICE;
    snprintf(outcome->message, sizeof outcome->message, "%s", failure_message());
  }
  conv_job_end(&job);
  session_close(&timed);
  conv_case_free(&layer);
}

static bool in_new_process(Session *session, Task *task, const char *progress, Outcome *outcome) {
  Pool pool;
  const bool fine = pool_open(&pool, session, &(Arguments){0}, true) &&
                    pool_run(&pool, &(Tasks){task, outcome, 1, 1}, progress, INFINITY);
  pool_close(&pool);
  return fine && (outcome->status == J3D_OK || FAILED("%s", outcome->message));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
  (void)status, (void)type, (void)walk;
  return remove(path);
}

bool start_up_measure(Session *session, const char *scan, int bin_columns, int64_t sites, j3d_tune_mode tune,
                      StartUp *result) {
  const char *chosen = getenv("TMPDIR"), *temporary = chosen && *chosen ? chosen : "/tmp";
  char folder[PATH_MAX / 2];
  snprintf(folder, sizeof folder, "%s/jit3d-XXXXXX", temporary);
  if (!mkdtemp(folder))
    return FAILED("cannot make a folder in %s (%s); set TMPDIR to a writable one", temporary,
                  strerror(errno));
  Task task = {.kind = TASK_START_UP, .bin_columns = bin_columns, .size = sites, .tune = tune};
  snprintf(task.scan, sizeof task.scan, "%s", scan ? scan : "");
  snprintf(task.cache, sizeof task.cache, "%s/cache.db", folder);
  const bool fine = in_new_process(session, &task, "starting with an empty cache", &result->cold) &&
                    in_new_process(session, &task, "starting with a warm cache", &result->warm);
  nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
  return fine;
}
