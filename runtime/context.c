#include "runtime/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/faults.h"
#include "runtime/modules.h"

const Backend *backend_named(const char *name) {
  static const Backend *const BACKENDS[] = {&CUDA_BACKEND, &HIP_BACKEND, &HOST_BACKEND};
  for (int i = 0; i < COUNT_OF(BACKENDS); i++)
    if (same(BACKENDS[i]->name, name))
      return BACKENDS[i];
  return NULL;
}

/* Absolute, since the program may change its folder before it plans. */
static j3d_status choose_record(j3d_context *context, const char *path) {
  char folder[PATH_MAX] = "";
  if (!path || !*path)
    return J3D_OK;
  REQUIRE(*path == '/' || getcwd(folder, sizeof folder), "cannot record to '%s': there is no current folder",
          path);
  REQUIRE(FORMAT(context->record, "%s%s%s", folder, *folder ? "/" : "", path),
          "the path of the manifest to record is too long");
  return J3D_OK;
}

static j3d_status choose_modes(j3d_context *context, const j3d_context_options *options) {
  const char *tune = environment("JIT3D_TUNE"), *frozen = environment("JIT3D_FROZEN");
  REQUIRE((unsigned)options->tune <= J3D_TUNE_FULL, "%d is not a j3d_tune_mode", (int)options->tune);
  context->tune = options->tune                 ? options->tune
                  : !tune || same(tune, "auto") ? J3D_TUNE_AUTO
                  : same(tune, "off")           ? J3D_TUNE_OFF
                  : same(tune, "full")          ? J3D_TUNE_FULL
                                                : J3D_TUNE_DEFAULT;
  REQUIRE(context->tune, "JIT3D_TUNE is '%s'; expected auto, off or full", tune);
  REQUIRE(!frozen || same(frozen, "0") || same(frozen, "1"), "JIT3D_FROZEN is '%s'; expected 0 or 1", frozen);
  context->frozen = options->frozen || (frozen && same(frozen, "1"));
  context->deterministic = options->deterministic;
  context->log = options->log;
  context->progress = options->progress;
  return choose_record(context, options->record ? options->record : environment("JIT3D_RECORD"));
}

static j3d_status choose_target(Target *target, const char *option) {
  const char *name = option ? option : environment("JIT3D_TARGET");
  const j3d_status status = name ? target_find(name, target) : J3D_OK;
  return status == J3D_OK || option ? status : FAIL_IN(status, "JIT3D_TARGET");
}

/* Leaves it NULL if the machine's GPU is to decide. */
static j3d_status choose_backend(j3d_context *context, const j3d_context_options *options) {
  Target *target = &context->target;
  TRY(choose_target(target, options->target));
  const char *name = options->backend ? options->backend : environment("JIT3D_BACKEND");
  if (!name && !*target->name)
    return J3D_OK;
  const Backend *backend = context->backend = backend_named(name ? name : target->backend);
  REQUIRE(backend, "unknown backend '%s'; expected cuda, hip or host", name ? name : target->backend);
  if (!*target->name)
    return backend->default_target ? target_find(backend->default_target, target) : J3D_OK;
  REQUIRE(backend->is_emulation || same(target->backend, backend->name),
          "%s%s is a target of the %s backend, not of %s",
          options->target ? "" : "JIT3D_TARGET: ", target->name, target->backend, backend->name);
  return J3D_OK;
}

static j3d_status open_on(j3d_context *context, const Backend *backend, int ordinal) {
  context->backend = backend;
  return backend->open(ordinal, &context->target, &context->device_info, &context->device);
}

static j3d_status open_any_gpu(j3d_context *context, int ordinal) {
  char cuda[MESSAGE_BYTES];
  j3d_status status = open_on(context, &CUDA_BACKEND, ordinal);
  if (status != J3D_ERROR_UNAVAILABLE)
    return status;
  FORMAT(cuda, "%s", j3d_last_error());
  status = open_on(context, &HIP_BACKEND, ordinal);
  if (status != J3D_ERROR_UNAVAILABLE)
    return status;
  /* Both reasons, and then both cures. */
  const char *hip = j3d_last_error();
  const int cuda_reason = (int)strcspn(cuda, ";"), hip_reason = (int)strcspn(hip, ";");
  return FAIL(status, "%.*s, and %.*s%s%s", cuda_reason, cuda, hip_reason, hip, cuda + cuda_reason,
              hip + hip_reason);
}

static j3d_status open_device(j3d_context *context, const j3d_context_options *options) {
  REQUIRE(options->device >= 0, "the device option is %d; expected 0 or J3D_DEVICE(ordinal)",
          options->device);
  const int ordinal = options->device - 1;
  const j3d_status status =
      context->backend ? open_on(context, context->backend, ordinal) : open_any_gpu(context, ordinal);
  return status == J3D_ERROR_UNAVAILABLE && !context->backend->is_emulation
             ? FAIL(status, "%s; or set JIT3D_BACKEND=host to emulate a GPU", j3d_last_error())
             : status;
}

static j3d_status initialise(j3d_context *context, const j3d_context_options *options) {
  TRY(choose_modes(context, options));
  TRY(choose_backend(context, options));
  if (!options->compile_only) {
    TRY(open_device(context, options));
    TRY(faults_open(context));
  }
  REQUIRE(*context->target.name, "a context without a device needs a target, such as sm_90a or gfx942");
  return cache_locate(&context->cache, options);
}

static j3d_context *create_empty(void) {
  j3d_context *context = calloc(1, sizeof *context);
  if (!context)
    return NULL;
  pthread_mutex_init(&context->compiler_lock, NULL);
  pthread_mutex_init(&context->modules_lock, NULL);
  pthread_mutex_init(&context->launches_lock, NULL);
  pthread_mutex_init(&context->faults_lock, NULL);
  pthread_mutex_init(&context->winners_lock, NULL);
  return context;
}

static j3d_status keep_if_open(j3d_status status, j3d_context *opened, j3d_context **context) {
  if (status == J3D_OK)
    *context = opened;
  else
    j3d_context_close(opened);
  return status;
}

j3d_status j3d_context_open(const j3d_context_options *options, j3d_context **context) {
  REQUIRE_POINTER(context);
  *context = NULL;
  j3d_context_options known = {0};
  if (options)
    TRY(READ_SIZED(j3d_context_options, &known, options));
  j3d_context *opened = create_empty();
  return keep_if_open(opened ? initialise(opened, &known) : OUT_OF_MEMORY(), opened, context);
}

j3d_status context_open_aside(const j3d_context *context, j3d_context **aside) {
  j3d_context *opened = create_empty();
  if (!opened)
    return OUT_OF_MEMORY();
  opened->backend = context->backend;
  opened->target = context->target;
  opened->device = context->device;
  opened->borrows_device = true;
  opened->device_info = context->device_info;
  opened->tune = J3D_TUNE_OFF;
  opened->frozen = context->frozen;
  opened->deterministic = context->deterministic;
  return keep_if_open(faults_open(opened), opened, aside);
}

void j3d_context_close(j3d_context *context) {
  if (!context)
    return;
  faults_close(context);
  modules_unload_all(context);
  cache_let_go();
  if (context->device && !context->borrows_device)
    context->backend->close(context->device);
  if (context->compiler)
    context->backend->close_compiler(context->compiler);
  pthread_mutex_destroy(&context->compiler_lock);
  pthread_mutex_destroy(&context->modules_lock);
  pthread_mutex_destroy(&context->launches_lock);
  pthread_mutex_destroy(&context->faults_lock);
  pthread_mutex_destroy(&context->winners_lock);
  for (ShippedWinners *shipped = context->shipped_winners, *next; shipped; shipped = next) {
    next = shipped->next;
    winners_free(&shipped->winners);
    free(shipped);
  }
  free(context);
}

j3d_status j3d_context_query(j3d_context *context, j3d_context_info *info) {
  REQUIRE_POINTER(context);
  j3d_context_info all;
  TRY(READ_SIZED(j3d_context_info, &all, info));
  all = (j3d_context_info){.size = info->size,
                           .backend = context->backend->name,
                           .target = context->target.name,
                           .device = context->device_info.model,
                           .cache = context->cache.path,
                           .wave_size = context->target.wave,
                           .multiprocessors = context->device_info.multiprocessors,
                           .shared_bytes = context->target.shared_bytes,
                           .driver_version = context->device_info.driver_version,
                           .compiled = context->compiled,
                           .cache_hits = context->cache_hits,
                           .tuned = context->tuned};
  memcpy(info, &all, all.size < sizeof all ? all.size : sizeof all);
  return J3D_OK;
}

static j3d_status open_compiler(j3d_context *context) {
  const Backend *backend = context->backend;
  TRY(backend->open_compiler(context->device_info.driver_version, &context->compiler));
  if (backend->aim_compiler)
    backend->aim_compiler(context->compiler, &context->target);
  return J3D_OK;
}

j3d_status context_compiler(j3d_context *context, const CompilerInfo **info) {
  pthread_mutex_lock(&context->compiler_lock);
  const j3d_status status = context->compiler ? J3D_OK : open_compiler(context);
  *info = (const CompilerInfo *)context->compiler;
  pthread_mutex_unlock(&context->compiler_lock);
  return status;
}

j3d_status j3d_context_compiler(j3d_context *context, const char **name) {
  REQUIRE_POINTER(context);
  REQUIRE_POINTER(name);
  const CompilerInfo *info;
  TRY(context_compiler(context, &info));
  *name = info->name;
  return J3D_OK;
}

j3d_status context_require_device(const j3d_context *context) {
  REQUIRE(context, "the context is NULL");
  REQUIRE(context->device, "the context only compiles; open one without compile_only to run anything");
  return J3D_OK;
}

void context_warn(const j3d_context *context) {
  if (context->cache.warn)
    context->cache.warn(context->cache.user, j3d_last_error());
}

void context_log(const j3d_context *context, const char *format, ...) {
  if (!context->log)
    return;
  char message[MESSAGE_BYTES];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  context->log(context->cache.user, message);
}

void context_progress(const j3d_context *context, const char *stage, int64_t done, int64_t total) {
  if (context->progress)
    context->progress(context->cache.user, stage, done, total);
}

j3d_status context_capture_id(j3d_context *context, j3d_stream stream, uint64_t *id) {
  *id = 0;
  return stream ? context->backend->capture_id(context->device, stream, id) : J3D_OK;
}
