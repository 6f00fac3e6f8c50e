#include "runtime/modules.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cores.h"
#include "base/numbers.h"
#include "runtime/trace.h"

enum { MAX_COMPILER_THREADS = 16, COMPILER_STACK_BYTES = 16 << 20, POLL_NS = 10000000 };

typedef enum { SETTLED, MISSING, COMPILING, COMPILED } Stage;

typedef struct Batch Batch;

typedef struct Job {
  Batch *batch;
  Source source;
  Digest key, request;
  bool is_spare;
  const struct Job *original; /* an earlier job with the same key, which does the work */
  _Atomic Stage stage;
  Claim claim;
  double waiting_since_us, compile_us;
  pthread_t thread;
  bool has_thread;
  Text binary;
  const Module *module;
  j3d_status status;
  char message[MESSAGE_BYTES];
} Job;

/* Other threads only compile. The caller's does the rest, and so makes every call to the application. */
struct Batch {
  j3d_context *context;
  bool warming;
  Job *jobs;
  int count, misses, done;
  int threads, running;
  sem_t news; /* that a job has been compiled */
};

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

/* Without a binary it is a spare. */
static j3d_status add_module(j3d_context *context, Job *job, const Text *binary) {
  const Backend *backend = context->backend;
  Module *module = calloc(1, sizeof *module);
  if (!module)
    return OUT_OF_MEMORY();
  *module = (Module){context->modules, job->key, job->request, .params = job->source.constants};
  j3d_status status = binary ? backend->load(context->device, binary, &module->handle) : J3D_OK;
  for (int i = 0; status == J3D_OK && i < job->source.kernel_count; i++) {
    const KernelShape *shape = &job->source.kernels[i];
    module->kernels[i] = (Kernel){.threads = shape->threads, .shared_bytes = shape->shared_bytes};
    FORMAT(module->kernel_names[i], "%s", shape->name);
    if (binary)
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

/* Warming takes only a binary of the present compiler, which must be open. Lack of memory is no miss,
 * or a frozen context would go on to another variant. */
static j3d_status take_from_cache(const Batch *batch, Job *job, bool *taken) {
  j3d_context *context = batch->context;
  const char *compiler = batch->warming ? ((const CompilerInfo *)context->compiler)->name : NULL;
  BinaryQuery query = {job->key.hex, context->device_info.driver_version, compiler, 0};
  *taken = false;
  if (batch->warming) /* first, so that a binary which a killed writer left unfinished does not count */
    TRY(cache_renew_binary(&context->cache, query.key, compiler));
  for (; cache_find_binary(&context->cache, query, &job->binary); query.skip++) {
    const j3d_status status = batch->warming ? J3D_OK : add_module(context, job, &job->binary);
    TRY(only_lack_of_memory(status));
    if (status == J3D_OK) {
      context->cache_hits++;
      context_log(context, "took %s from the cache", job->source.label);
      *taken = true;
      return J3D_OK;
    }
    prefix_message("a cached binary was refused");
    cache_warn(&context->cache);
    text_free(&job->binary);
  }
  return text_status(&job->binary);
}

j3d_status compiler_check_suits(const CompilerInfo *compiler, const Source *source) {
  if (compiler->version >= source->least_compiler)
    return J3D_OK;
  return FAIL(J3D_ERROR_UNSUPPORTED, "%s needs a compiler of version %d.%d or later, not %s", source->label,
              source->least_compiler / 100, source->least_compiler % 100, compiler->name);
}

static bool serves(const Module *module, const Job *job) { return module->handle || job->is_spare; }

static Digest digest_of_request(const Request *request) {
  char text[sizeof *request];
  char *end = stpcpy(text, request->name) + 1;
  for (int i = 0; i < request->params.count; i++)
    end = stpcpy(stpcpy(end, request->params.items[i].name) + 1, request->params.items[i].value) + 1;
  return digest_of(text, end - text);
}

/* The layers of a network ask for the same modules again and again, and generating them would take most of
 * the time that they spend on planning. A template in a folder may have been edited since. */
static bool was_asked_for(const Batch *batch, Job *job, const Request *request) {
  if (environment("JIT3D_TEMPLATE_DIR"))
    return false;
  job->request = digest_of_request(request);
  for (const Module *module = batch->context->modules; module && !batch->warming; module = module->next)
    if (serves(module, job) && same(module->request.hex, job->request.hex))
      job->module = module;
  for (const Job *earlier = batch->jobs; earlier < job; earlier++)
    if (earlier->stage == MISSING && same(earlier->request.hex, job->request.hex))
      job->original = earlier;
  return job->module || job->original;
}

/* Finds the job's binary, or marks it for compiling. */
static j3d_status look_up(Batch *batch, Job *job, const Request *request) {
  j3d_context *context = batch->context;
  if (was_asked_for(batch, job, request))
    return J3D_OK;
  TRY(generate(request, &context->target, context->backend->vendor, &job->source));
  job->key = modules_binary_key(context, &job->source);
  for (const Job *earlier = batch->jobs; earlier < job && !job->original; earlier++)
    if (!earlier->is_spare && same(earlier->key.hex, job->key.hex))
      job->original = earlier;
  for (const Module *module = context->modules; module && !batch->warming; module = module->next)
    if (serves(module, job) && same(module->key.hex, job->key.hex))
      job->module = module;
  bool found = job->original || job->module;
  if (!found && job->is_spare)
    return add_module(context, job, NULL);
  if (!found && !batch->warming)
    TRY(take_from_cache(batch, job, &found));
  if (found)
    return J3D_OK;

  if (context->frozen)
    return FAIL(J3D_ERROR_UNAVAILABLE, "the context is frozen, so it cannot compile %s", job->source.label);
  const CompilerInfo *compiler;
  TRY(context_compiler(context, &compiler));
  TRY(compiler_check_suits(compiler, &job->source));
  if (batch->warming)
    TRY(take_from_cache(batch, job, &found));
  if (!found) {
    job->stage = MISSING;
    batch->misses++;
  }
  return J3D_OK;
}

static void *compile(void *state) {
  Job *job = state;
  const j3d_context *context = job->batch->context;
  TRACE("compile %s", job->source.label);
  const double start = now_us();
  const j3d_status status =
      context->backend->compile(context->compiler, &context->target, &job->source, &job->binary);
  settle(job, status == J3D_OK
                  ? J3D_OK
                  : FAIL_IN(status, "compiling %s for %s", job->source.label, context->target.name));
  job->compile_us = now_us() - start;
  job->stage = COMPILED;
  sem_post(&job->batch->news);
  return NULL;
}

static bool start_thread(Job *job) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, COMPILER_STACK_BYTES);
  const bool started = pthread_create(&job->thread, &attributes, compile, job) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

/* False while another is compiling it. One that takes too long may be stopped, and is not waited for. */
static bool claim(const Batch *batch, Job *job) {
  j3d_context *context = batch->context;
  if (cache_claim(&context->cache, job->key.hex, &job->claim))
    return true;
  if (!job->waiting_since_us) {
    job->waiting_since_us = now_us();
    context_log(context, "waiting for %s, which is being compiled elsewhere", job->source.label);
  }
  if (now_us() - job->waiting_since_us < 1e3 * context->cache.claim_patience_ms)
    return false;
  context_log(context, "gave up waiting for %s", job->source.label);
  return true;
}

static void conclude(Batch *batch, Job *job) {
  claim_release(&job->claim);
  job->stage = SETTLED;
  context_progress(batch->context, "compiling", ++batch->done, batch->misses);
}

static void try_to_start(Batch *batch, Job *job) {
  if (!claim(batch, job))
    return;
  bool taken; /* another may have stored it since the miss */
  settle(job, take_from_cache(batch, job, &taken));
  if (taken || job->status != J3D_OK) {
    conclude(batch, job);
    return;
  }
  batch->running++;
  job->stage = COMPILING;
  job->has_thread = batch->threads > 1 && start_thread(job);
  if (!job->has_thread)
    compile(job);
}

static j3d_status keep_binary(const Batch *batch, Job *job) {
  j3d_context *context = batch->context;
  const j3d_binary_entry entry = {.key = job->key.hex,
                                  .kernel = job->source.label,
                                  .backend = context->backend->name,
                                  .target = context->target.name};
  context->compiled++;
  context_log(context, "compiled %s for %s in %.0f ms", job->source.label, context->target.name,
              job->compile_us / 1e3);
  set_message("there is no cache to warm; set JIT3D_CACHE to a file");
  const j3d_status stored =
      cache_store_binary(&context->cache, &entry, (const CompilerInfo *)context->compiler, &job->binary);
  return batch->warming ? stored : add_module(context, job, &job->binary);
}

static void finish(Batch *batch, Job *job) {
  if (job->has_thread)
    pthread_join(job->thread, NULL);
  batch->running--;
  if (job->status == J3D_OK)
    settle(job, keep_binary(batch, job));
  conclude(batch, job);
}

/* Nothing tells when another's claim ends, so this returns soon in any case. */
static void wait_for_news(Batch *batch) {
  enum { SECOND_NS = 1000000000 };
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  const long nanoseconds = now.tv_nsec + POLL_NS;
  sem_timedwait(&batch->news,
                &(struct timespec){now.tv_sec + nanoseconds / SECOND_NS, nanoseconds % SECOND_NS});
}

/* A claim is held only while its job compiles, and a job claimed by another is passed over for the next. So
 * processes share out a batch, and none can wait for one that waits for it. */
static void compile_misses(Batch *batch) {
  batch->threads = batch->misses > 1 && batch->context->backend->compiles_in_threads
                       ? (int)min_i64(usable_cores(), MAX_COMPILER_THREADS)
                       : 1;
  sem_init(&batch->news, 0, 0);
  context_progress(batch->context, "compiling", 0, batch->misses);
  while (batch->done < batch->misses) {
    const int done = batch->done;
    for (Job *job = batch->jobs; job < batch->jobs + batch->count; job++) {
      if (job->stage == MISSING && batch->running < batch->threads)
        try_to_start(batch, job);
      if (job->stage == COMPILED)
        finish(batch, job);
    }
    if (batch->done == done)
      wait_for_news(batch);
  }
  sem_destroy(&batch->news);
}

static j3d_status run_batch(j3d_context *context, bool warming, const Request *requests, int count,
                            const Module **modules) {
  Batch batch = {.context = context, .warming = warming, .jobs = calloc(count, sizeof(Job)), .count = count};
  if (!batch.jobs)
    return OUT_OF_MEMORY();
  pthread_mutex_lock(&context->modules_lock);
  bool is_in_vain = false;
  for (int i = 0; i < count; i++) {
    batch.jobs[i].batch = &batch;
    batch.jobs[i].is_spare = requests[i].is_spare;
    settle(&batch.jobs[i], look_up(&batch, &batch.jobs[i], &requests[i]));
    is_in_vain |= modules && batch.jobs[i].status == J3D_ERROR_UNSUPPORTED;
  }
  if (batch.misses && !is_in_vain)
    compile_misses(&batch);
  pthread_mutex_unlock(&context->modules_lock);

  j3d_status status = J3D_OK;
  for (int i = 0; i < count; i++) {
    Job *job = &batch.jobs[i];
    if (status == J3D_OK && job->status != J3D_OK)
      status = FAIL(job->status, "%s", job->message);
    if (modules)
      modules[i] = job->original ? job->original->module : job->module;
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
    if (module->handle)
      context->backend->unload(context->device, module->handle);
    free(module);
  }
}

j3d_status launch_count_together(j3d_context *context, j3d_stream stream, int *blocks) {
  TRY(context->backend->count_together(context->device, stream, blocks));
  *blocks = (int)min_i64(*blocks, context->device_info.multiprocessors); /* which workspaces are sized for */
  return J3D_OK;
}

j3d_status launch_check_cluster(j3d_context *context, const Kernel *kernel, int blocks, j3d_stream stream) {
  int largest;
  TRY(context->backend->largest_cluster(context->device, kernel, stream, &largest));
  return blocks <= largest
             ? J3D_OK
             : FAIL(J3D_ERROR_UNSUPPORTED,
                    "it needs a cluster of %d blocks, but the largest that fits has %d", blocks, largest);
}

j3d_status launch_cluster_fits(j3d_context *context, const Kernel *kernel, int blocks, j3d_stream stream,
                               bool *fits) {
  int together;
  *fits = true;
  if (blocks < 2)
    return J3D_OK;
  TRY(launch_count_together(context, stream, &together));
  if (together == context->device_info.multiprocessors)
    return J3D_OK;
  const j3d_status status = launch_check_cluster(context, kernel, blocks, stream);
  *fits = status == J3D_OK;
  return status == J3D_ERROR_UNSUPPORTED ? J3D_OK : status;
}

static j3d_status check_together(j3d_context *context, int64_t blocks, j3d_stream stream) {
  int most;
  TRY(launch_count_together(context, stream, &most));
  return blocks <= most
             ? J3D_OK
             : FAIL(J3D_ERROR_UNSUPPORTED,
                    "%" PRId64 " blocks cannot be alive together on a stream with room for %d", blocks, most);
}

j3d_status launch_with(j3d_context *context, const Launch *launch, j3d_stream stream) {
  REQUIRE(launch->blocks <= INT32_MAX,
          "the problem needs %" PRId64 " blocks, more than one launch can have; split it", launch->blocks);
  if (!launch->kernel->function)
    return FAIL(J3D_ERROR_UNAVAILABLE, "the call needs a spare kernel");
  if (launch->together)
    TRY(check_together(context, launch->blocks, stream));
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
