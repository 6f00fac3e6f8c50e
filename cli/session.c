#include "cli/session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "cli/plugins.h"

static void warn(void *user, const char *message) {
  (void)user;
  note("warning: %s", message);
}

static void show_log(void *user, const char *message) {
  (void)user;
  note("%s", message);
}

static bool variable_is(const char *name, const char *value) {
  const char *set = getenv(name);
  return strcmp(set ? set : "", value) == 0;
}

static j3d_context_options session_options(const Arguments *arguments) {
  return (j3d_context_options){.size = sizeof(j3d_context_options),
                               .backend = option(arguments, "--backend"),
                               .target = option(arguments, "--target"),
                               .cache = option(arguments, "--cache"),
                               .warn = warn,
                               .log = variable_is("JIT3D_LOG", "1") ? show_log : NULL};
}

static j3d_status open_context(Session *session, const j3d_context_options *options) {
  session->options = *options;
  session->info.size = sizeof session->info;
  const j3d_status status = j3d_context_open(options, &session->context);
  if (status != J3D_OK)
    record_failure(status == J3D_ERROR_ARGUMENT ? EXIT_WRONG_CALL : 1, "%s", j3d_last_error());
  return status == J3D_OK ? j3d_context_query(session->context, &session->info) : status;
}

bool session_open_with(Session *session, const j3d_context_options *options) {
  return open_context(session, options) == J3D_OK;
}

bool session_open(Session *session, const Arguments *arguments, Need need) {
  if (!variable_is("JIT3D_LOG", "") && !variable_is("JIT3D_LOG", "0") && !variable_is("JIT3D_LOG", "1"))
    return MISUSED("JIT3D_LOG is '%s'; expected 0 or 1", getenv("JIT3D_LOG"));
  if (!plugins_load())
    return false;
  j3d_context_options options = session_options(arguments);
  const bool backend_is_named = options.backend || !variable_is("JIT3D_BACKEND", "");
  options.compile_only = need != NEEDS_DEVICE && options.target;
  options.shipped_cache = need == NEEDS_COMPILER ? "" : NULL;
  session->json = option(arguments, "--json");
  const j3d_status status = open_context(session, &options);
  if (status == J3D_OK)
    return true;
  if (need == NEEDS_CACHE ? status == J3D_ERROR_ARGUMENT
                          : status != J3D_ERROR_UNAVAILABLE || backend_is_named)
    return false;
  if (need != NEEDS_CACHE)
    note("using the host backend, which emulates a GPU on the CPU: %.*s%s",
         (int)strcspn(failure_message(), ";"), failure_message(),
         need == NEEDS_TARGET ? "; --target names a GPU that is not here" : "");
  options.backend = "host";
  return session_open_with(session, &options);
}

void session_close(Session *session) {
  session_free_memory(session);
  j3d_context_close(session->context);
  session->context = NULL;
}

bool session_is_emulated(const Session *session) { return strcmp(session->info.backend, "host") == 0; }

bool require_unfrozen(void) {
  return !variable_is("JIT3D_FROZEN", "1") || FAILED("JIT3D_FROZEN=1 forbids compiling; unset it first");
}

void session_leave_cache(const Session *session) {
  const char *path = session->info.cache;
  char folder[PATH_MAX];
  for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
    snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
    mkdir(folder, 0700);
  }
  const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file >= 0)
    close(file);
}

Counts session_counts(Session *session) {
  j3d_context_query(session->context, &session->info);
  return (Counts){session->elsewhere.compiled + session->info.compiled,
                  session->elsewhere.cache_hits + session->info.cache_hits,
                  session->elsewhere.tuned + session->info.tuned};
}

bool session_allocate(Session *session, size_t bytes, void **memory) {
  if (session->buffer_count == MAX_BUFFERS)
    return FAILED("more than %d device buffers", MAX_BUFFERS);
  if (!ok(j3d_malloc(session->context, bytes, memory)))
    return false;
  session->buffers[session->buffer_count++] = *memory;
  return true;
}

static size_t bytes_of(const j3d_tensor *tensor) {
  return tensor->rows * tensor->cols * j3d_dtype_bytes(tensor->dtype);
}

bool session_tensor(Session *session, const void *host, j3d_dtype dtype, int64_t rows, int64_t cols,
                    j3d_tensor *tensor) {
  *tensor = (j3d_tensor){.dtype = dtype, .rows = rows, .cols = cols};
  return session_allocate(session, bytes_of(tensor), &tensor->data) &&
         (!host || ok(j3d_upload(session->context, tensor->data, host, bytes_of(tensor), NULL)));
}

void session_free_memory(Session *session) {
  while (session->buffer_count)
    j3d_free(session->context, session->buffers[--session->buffer_count]);
}

bool session_fetch(Session *session, const j3d_tensor *tensor, void **host) {
  *host = malloc(bytes_of(tensor) + 1);
  return (*host || FAILED("out of memory")) && ok(j3d_check(session->context, NULL)) &&
         ok(j3d_download(session->context, *host, tensor->data, bytes_of(tensor), NULL));
}

/* A bf16 is the upper half of an f32. */
static bool widen_bf16(Array *array) {
  uint16_t *narrow = array->data, *wide = calloc(array->count + 1, 2 * sizeof *wide);
  for (int64_t i = 0; wide && i < array->count; i++)
    wide[2 * i + 1] = narrow[i];
  free(narrow);
  array->data = wide;
  array->item_bytes = sizeof(float);
  return wide || FAILED("out of memory");
}

bool session_fetch_array(Session *session, const j3d_tensor *tensor, Array *array) {
  const j3d_dtype dtype = tensor->dtype;
  array->kind = (char)(dtype == J3D_U8 ? 'u' : dtype == J3D_I32 || dtype == J3D_I64 ? 'i' : 'f');
  array->item_bytes = (int)j3d_dtype_bytes(dtype);
  array->count = tensor->rows * tensor->cols;
  return session_fetch(session, tensor, &array->data) && (dtype != J3D_BF16 || widen_bf16(array));
}

typedef struct {
  j3d_context *context;
  j3d_event start, end;
  j3d_status (*call)(void *state);
  void *state;
} Stopwatch;

static bool stopwatch_open(Stopwatch *watch) {
  return ok(j3d_event_create(watch->context, &watch->start)) &&
         ok(j3d_event_create(watch->context, &watch->end));
}

static void stopwatch_close(const Stopwatch *watch) {
  j3d_event_destroy(watch->context, watch->start);
  j3d_event_destroy(watch->context, watch->end);
}

static bool time_batch(const Stopwatch *watch, int calls, double *each_us) {
  bool fine = ok(j3d_event_record(watch->context, watch->start, NULL));
  for (int i = 0; fine && i < calls; i++)
    fine = ok(watch->call(watch->state));
  if (!fine || !ok(j3d_event_record(watch->context, watch->end, NULL)) ||
      !ok(j3d_event_elapsed(watch->context, watch->start, watch->end, each_us)))
    return false;
  *each_us /= calls;
  return true;
}

bool session_time(Session *session, j3d_status (*call)(void *state), void *state, double *microseconds) {
  enum { BATCHES = 15, BATCHES_IF_SLOW = 3, SLOW_US = 100000, BATCH_US = 2000, MAX_CALLS = 100 };
  Stopwatch watch = {.context = session->context, .call = call, .state = state};
  double times[BATCHES];
  bool fine = stopwatch_open(&watch) && time_batch(&watch, 1, microseconds);
  if (fine && !session_is_emulated(session)) {
    const int batches = *microseconds > SLOW_US ? BATCHES_IF_SLOW : BATCHES;
    const int calls = (int)fmax(1, fmin(BATCH_US / *microseconds, MAX_CALLS));
    for (int i = 0; fine && i < batches; i++)
      fine = time_batch(&watch, calls, &times[i]);
    if (fine)
      *microseconds = median(times, batches);
  }
  stopwatch_close(&watch);
  return fine;
}

bool session_time_cold(Session *session, j3d_status (*call)(void *state), void *state, double *microseconds) {
  enum { RUNS = 15, EVICTING_BYTES = 256 << 20 };
  if (session_is_emulated(session))
    return session_time(session, call, state, microseconds);
  Stopwatch watch = {.context = session->context, .call = call, .state = state};
  double times[RUNS];
  void *evictor = NULL;
  bool fine = stopwatch_open(&watch) && ok(j3d_malloc(watch.context, EVICTING_BYTES, &evictor));
  for (int i = 0; fine && i < RUNS; i++)
    fine = ok(j3d_fill(watch.context, evictor, 0, EVICTING_BYTES, NULL)) && time_batch(&watch, 1, &times[i]);
  if (fine)
    *microseconds = median(times, RUNS);
  j3d_free(watch.context, evictor);
  stopwatch_close(&watch);
  return fine;
}

void session_describe(Session *session) {
  const Counts counts = session_counts(session);
  json_text("backend", session->info.backend);
  json_text("target", session->info.target);
  json_text("device", session->info.device);
  json_int("compiled", counts.compiled);
  json_int("cache_hits", counts.cache_hits);
  json_int("tuned", counts.tuned);
}

void session_print_counts(Session *session) {
  const Counts counts = session_counts(session);
  show_progress(NULL, 0, 0);
  printf("%" PRId64 " compiled, %" PRId64 " from the cache, %" PRId64 " tuned\n", counts.compiled,
         counts.cache_hits, counts.tuned);
}
