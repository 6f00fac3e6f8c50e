#include "runtime/modules.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"

enum { MAX_COMPILER_THREADS = 16, COMPILER_STACK_BYTES = 16 << 20 };

typedef struct Job {
  Source source;
  Digest key;
  const struct Job *twin; /* an earlier job with the same key, which does the work */
  bool must_compile;
  Text binary;
  const Module *module;
  j3d_status status;
  char message[MESSAGE_BYTES];
} Job;

typedef struct {
  j3d_context *context;
  bool warming;
  Job *jobs;
  int count;
  atomic_int next;
} Batch;

/* Messages are per thread and a batch goes on after a failure, so each job keeps its own. */
static void settle(Job *job, j3d_status status) {
  job->status = status;
  if (status != J3D_OK)
    FORMAT(job->message, "%s", j3d_last_error());
}

Digest modules_binary_key(const j3d_context *context, const Source *source) {
  char identity[2 * LINE_BYTES];
  FORMAT(identity, "%s %s %s", source->digest.hex, context->backend->name, context->target.name);
  Digest key = digest_of(identity, strlen(identity));
  for (const char *const *option = context->backend->options; *option; option++) {
    FORMAT(identity, "%s %s", key.hex, *option);
    key = digest_of(identity, strlen(identity));
  }
  return key;
}

static j3d_status load_binary(j3d_context *context, Job *job) {
  const Backend *backend = context->backend;
  Module *module = calloc(1, sizeof *module);
  if (!module)
    return OUT_OF_MEMORY();
  *module = (Module){.next = context->modules, .key = job->key, .params = job->source.constants};
  j3d_status status = backend->load(context->device, &job->binary, &module->handle);
  for (int i = 0; status == J3D_OK && i < job->source.kernel_count; i++) {
    const KernelShape *shape = &job->source.kernels[i];
    module->kernels[i] = (Kernel){.threads = shape->threads, .shared_bytes = shape->shared_bytes};
    FORMAT(module->kernel_names[i], "%s", shape->name);
    status = backend->find_kernel(context->device, module->handle, shape, &module->kernels[i].function);
  }
  if (status == J3D_OK) {
    job->module = context->modules = module;
    return J3D_OK;
  }
  if (module->handle)
    backend->unload(context->device, module->handle);
  free(module);
  return FAIL_IN(status, "loading %s", job->source.label);
}

static bool take_from_cache(const Batch *batch, Job *job, const char *compiler) {
  j3d_context *context = batch->context;
  BinaryQuery query = {job->key.hex, context->device_info.driver_version, compiler, 0};
  for (; cache_find_binary(&context->cache, query, &job->binary); query.skip++) {
    if (batch->warming || load_binary(context, job) == J3D_OK) {
      context->cache_hits++;
      return true;
    }
    prefix_message("a cached binary was refused");
    cache_warn(&context->cache);
    text_free(&job->binary);
  }
  return false;
}

j3d_status compiler_check_suits(const CompilerInfo *compiler, const Source *source) {
  if (compiler->version >= source->least_compiler)
    return J3D_OK;
  return FAIL(J3D_ERROR_UNSUPPORTED, "%s needs a compiler of version %d.%d or later, not %s", source->label,
              source->least_compiler / 100, source->least_compiler % 100, compiler->name);
}

/* Finds the job's binary, or marks it for compiling. */
static j3d_status look_up(const Batch *batch, Job *job, const Request *request) {
  j3d_context *context = batch->context;
  TRY(generate(request, &context->target, context->backend->vendor, &job->source));
  job->key = modules_binary_key(context, &job->source);
  for (const Job *earlier = batch->jobs; earlier < job && !job->twin; earlier++)
    if (same(earlier->key.hex, job->key.hex))
      job->twin = earlier;
  for (const Module *module = context->modules; module && !batch->warming; module = module->next)
    if (same(module->key.hex, job->key.hex))
      job->module = module;
  if (job->twin || job->module || (!batch->warming && take_from_cache(batch, job, NULL)))
    return J3D_OK;

  if (context->frozen)
    return FAIL(J3D_ERROR_UNAVAILABLE, "the context is frozen, so it cannot compile %s", job->source.label);
  const CompilerInfo *compiler;
  TRY(context_compiler(context, &compiler));
  TRY(compiler_check_suits(compiler, &job->source));
  job->must_compile = !(batch->warming && take_from_cache(batch, job, compiler->name));
  return J3D_OK;
}

static void *compile_jobs(void *state) {
  Batch *batch = state;
  const j3d_context *context = batch->context;
  for (int i; (i = batch->next++) < batch->count;) {
    Job *job = &batch->jobs[i];
    if (!job->must_compile)
      continue;
    const j3d_status status =
        context->backend->compile(context->compiler, &context->target, &job->source, &job->binary);
    settle(job, status == J3D_OK
                    ? J3D_OK
                    : FAIL_IN(status, "compiling %s for %s", job->source.label, context->target.name));
  }
  return NULL;
}

static void compile_misses(Batch *batch) {
  int64_t wanted = 0;
  for (int i = 0; i < batch->count; i++)
    wanted += batch->jobs[i].must_compile;
  if (wanted > 1) /* counting the cores reads a file, which a warm start can do without */
    wanted =
        batch->context->backend->compiles_in_threads ? min_i64(wanted, sysconf(_SC_NPROCESSORS_ONLN)) : 1;

  pthread_t helpers[MAX_COMPILER_THREADS - 1];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, COMPILER_STACK_BYTES);
  int started = 0;
  while (started < min_i64(wanted - 1, COUNT_OF(helpers)) &&
         pthread_create(&helpers[started], &attributes, compile_jobs, batch) == 0)
    started++;
  pthread_attr_destroy(&attributes);
  compile_jobs(batch);
  while (started)
    pthread_join(helpers[--started], NULL);
}

static j3d_status keep_binary(const Batch *batch, Job *job) {
  j3d_context *context = batch->context;
  const j3d_binary_entry entry = {.key = job->key.hex,
                                  .kernel = job->source.label,
                                  .backend = context->backend->name,
                                  .target = context->target.name};
  context->compiled++;
  set_message("there is no cache to warm; set JIT3D_CACHE to a file");
  const bool stored =
      cache_store_binary(&context->cache, &entry, (const CompilerInfo *)context->compiler, &job->binary);
  if (!batch->warming)
    return load_binary(context, job);
  return stored ? J3D_OK : J3D_ERROR_IO;
}

static j3d_status run_batch(j3d_context *context, bool warming, const Request *requests, int count,
                            const Module **modules) {
  Batch batch = {context, warming, calloc(count, sizeof(Job)), count, 0};
  if (!batch.jobs)
    return OUT_OF_MEMORY();
  pthread_mutex_lock(&context->modules_lock);
  for (int i = 0; i < count; i++)
    settle(&batch.jobs[i], look_up(&batch, &batch.jobs[i], &requests[i]));
  compile_misses(&batch);
  for (Job *job = batch.jobs; job < batch.jobs + count; job++)
    if (job->must_compile && job->status == J3D_OK)
      settle(job, keep_binary(&batch, job));
  pthread_mutex_unlock(&context->modules_lock);

  j3d_status status = J3D_OK;
  for (int i = 0; i < count; i++) {
    Job *job = &batch.jobs[i];
    if (status == J3D_OK && job->status != J3D_OK)
      status = FAIL(job->status, "%s", job->message);
    if (modules)
      modules[i] = job->twin ? job->twin->module : job->module;
    text_free(&job->source.text);
    text_free(&job->binary);
  }
  free(batch.jobs);
  return status;
}

j3d_status modules_load(j3d_context *context, const Request *requests, int count, const Module **modules) {
  TRY(context_require_device(context));
  return run_batch(context, false, requests, count, modules);
}

j3d_status modules_warm(j3d_context *context, const Request *requests, int count) {
  return run_batch(context, true, requests, count, NULL);
}

void modules_unload_all(j3d_context *context) {
  while (context->modules) {
    Module *module = context->modules;
    context->modules = module->next;
    context->backend->unload(context->device, module->handle);
    free(module);
  }
}

j3d_status launch_with(j3d_context *context, const Launch *launch, j3d_stream stream) {
  REQUIRE(launch->blocks <= INT32_MAX,
          "the problem needs %" PRId64 " blocks, more than one launch can have; split it", launch->blocks);
  REQUIRE(!launch->together || launch->blocks <= context->device_info.multiprocessors,
          "%" PRId64 " blocks cannot be alive together on %d multiprocessors", launch->blocks,
          context->device_info.multiprocessors);
  return launch->blocks ? context->backend->launch(context->device, launch, stream) : J3D_OK;
}

int64_t blocks_for(const Module *module, int index, int64_t items) {
  return ceil_div(items, module->kernels[index].threads);
}

int64_t blocks_to_fill(const j3d_context *context, const Module *module, int index, int64_t items) {
  enum { THREADS_PER_MULTIPROCESSOR = 1024 };
  const int64_t at_once = (int64_t)context->device_info.multiprocessors * THREADS_PER_MULTIPROCESSOR;
  return blocks_for(module, index, max_i64(min_i64(items, at_once), 1));
}
