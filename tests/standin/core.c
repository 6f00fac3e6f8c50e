#include "tests/standin/core.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/gpu/api.h"

enum { ALIGNMENT = 256, CUDA_DEFAULT_SHARED = 48 << 10 };

static Resource *resources;
static uint64_t captures;
static bool has_started;

int injected(const char *call, Purpose purpose) {
  static bool failed_to_enter;
  standin.failed_releasing |= failed_to_enter && purpose == RELEASING;
  failed_to_enter = false;
  if (++standin.calls != standin.fail_at)
    return 0;
  standin.failed = call;
  standin.failed_releasing = purpose == RELEASING;
  failed_to_enter = purpose == ENTERING;
  return standin.last_error = standin.fail_with;
}

int complain(const char *call, const char *expectation) {
  if (!*standin.complaint)
    snprintf(standin.complaint, sizeof standin.complaint, "%s expects %s", call, expectation);
  return standin.last_error = INVALID_VALUE;
}

int gpu_count(void) {
  int count = 0;
  while (count < (int)(sizeof standin.gpus / sizeof *standin.gpus) && standin.gpus[count].arch)
    count++;
  return count;
}

bool is_gpu(int device) { return has_started && device >= 0 && device < gpu_count(); }

int capability_of(const char *arch) { return (int)strtol(arch + strcspn(arch, "0123456789"), NULL, 10); }

/* ---- Resources ---- */

static Resource *create(Kind kind) {
  Resource *resource = malloc(sizeof *resource);
  if (!resource)
    abort();
  *resource = (Resource){.next = resources, .kind = kind, .device = standin.current};
  standin.alive++;
  return resources = resource;
}

static Resource *find_anywhere(const void *handle, Kind kind) {
  for (Resource *resource = resources; resource; resource = resource->next)
    if (resource->kind == kind &&
        handle == (kind == MEMORY || kind == MAPPED_MEMORY ? (void *)resource->data : resource))
      return resource;
  return NULL;
}

Resource *find(const void *handle, Kind kind) {
  Resource *resource = find_anywhere(handle, kind);
  return resource && resource->device == standin.current ? resource : NULL;
}

/* A module's functions go with it. They are newer, and so come first. */
static void discard(const Resource *gone) {
  for (Resource **link = &resources; *link;) {
    Resource *resource = *link;
    const bool is_last = resource == gone;
    if (!is_last && resource->module != gone) {
      link = &resource->next;
      continue;
    }
    *link = resource->next;
    if (resource->kind != MODULE || IS_CUDA)
      free(resource->data);
    free(resource);
    standin.alive--;
    if (is_last)
      return;
  }
}

/* After a failure, the caller may have been unable to make the device current. */
static int destroy(const char *call, void *handle, Kind kind) {
  const Resource *resource = standin.failed ? find_anywhere(handle, kind) : find(handle, kind);
  if (!resource)
    return complain(call, "a live handle of the current device");
  discard(resource);
  return injected(call, RELEASING);
}

static bool is_stream(const void *stream) {
  return is_gpu(standin.current) && (!stream || find(stream, STREAM));
}

bool is_capturing(const void *stream) { return find(stream, STREAM) && find(stream, STREAM)->capture; }

bool is_in_part(const void *stream) {
  return stream ? find(stream, STREAM) && find(stream, STREAM)->is_in_part : standin.part.is_current;
}

static bool is_any_capturing(void) {
  for (const Resource *resource = resources; resource; resource = resource->next)
    if (resource->capture)
      return true;
  return false;
}

/* ---- Starting ---- */

static int init(unsigned flags) {
  MAY_FAIL();
  EXPECT(flags == 0);
  has_started = gpu_count() > 0;
  return has_started ? 0 : (standin.last_error = NO_DEVICE);
}

static int version(int *number) {
  MAY_FAIL();
  *number = standin.version;
  return 0;
}

static int count_devices(int *count) {
  MAY_FAIL();
  EXPECT(has_started);
  *count = gpu_count();
  return 0;
}

/* ---- Modules and launches ---- */

static bool is_elf(const char *image) { return strncmp(image, ELFMAG, SELFMAG) == 0; }

static size_t image_bytes(const char *image) {
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
  return is_elf(image) ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : strlen(image) + 1;
}

/* An image is a real compiler's ELF, PTX, or what compiler.c makes. */
static bool runs_on(const char *image, const char *arch) {
  static const char CODE[] = "code for ";
  if (is_elf(image))
    return true;
  if (strncmp(image, CODE, strlen(CODE)) == 0)
    return strncmp(image + strlen(CODE), arch, strcspn(arch, ":")) == 0;
  const char *directive = strstr(image, "\n.target sm_");
  return IS_CUDA && directive && capability_of(directive) <= capability_of(arch);
}

/* HIP goes on reading the caller's image. */
static int load(void **handle, const void *image) {
  MAY_FAIL();
  EXPECT(is_gpu(standin.current) && !is_any_capturing());
  EXPECT(runs_on(image, standin.gpus[standin.current].arch));
  Resource *module = *handle = create(MODULE);
  module->bytes = image_bytes(image);
  module->data = IS_CUDA ? memcpy(malloc(module->bytes), image, module->bytes) : (char *)image;
  return 0;
}

static int unload(void *module) { return destroy(__func__, module, MODULE); }

static int find_kernel(void **handle, void *module_handle, const char *name) {
  MAY_FAIL();
  Resource *module = find(module_handle, MODULE);
  EXPECT(module && memmem(module->data, module->bytes, name, strlen(name)));
  Resource *function = *handle = create(FUNCTION);
  function->module = module;
  function->shared_limit = IS_CUDA ? CUDA_DEFAULT_SHARED : standin.gpus[standin.current].shared_kib << 10;
  return 0;
}

static void queue(Launches launches, void *stream) {
  Launches *sum = is_capturing(stream) ? &find(stream, STREAM)->launches : &standin.launches[standin.current];
  sum->all += launches.all;
  sum->together += launches.together;
  sum->overlapping += launches.overlapping;
  sum->in_clusters += launches.in_clusters;
}

int launch(const KernelLaunch *kernel) {
  const Resource *function = find(kernel->function, FUNCTION);
  const unsigned *grid = kernel->grid, *block = kernel->block;
  EXPECT(function && is_stream(kernel->stream));
  const StandinGpu *gpu = &standin.gpus[standin.current];
  EXPECT(*function->module->data && kernel->parameters && kernel->parameters[0]);
  EXPECT(grid[0] >= 1 && grid[0] <= INT32_MAX && grid[1] == 1 && grid[2] == 1);
  EXPECT(block[0] >= 1 && block[0] <= MAX_THREADS && block[0] % gpu->wave == 0 && block[1] == 1 &&
         block[2] == 1);
  EXPECT(kernel->shared_bytes <= (unsigned)function->shared_limit);
  if (kernel->counts.together) {
    EXPECT(!gpu->cannot_cooperate && (int)grid[0] <= room_on(kernel->stream));
    if (standin.hidden_limit && (int)grid[0] > standin.hidden_limit)
      return standin.last_error = GPU_TOO_MANY_TOGETHER;
    standin.last_together = (int)grid[0];
  }
  standin.part.launches += is_in_part(kernel->stream);
  queue(kernel->counts, kernel->stream);
  return 0;
}

/* ---- Memory ---- */

static int allocate_as(Kind kind, void **pointer, size_t bytes) {
  EXPECT(is_gpu(standin.current) && !is_any_capturing() && bytes > 0);
  if (bytes > INT32_MAX || posix_memalign(pointer, ALIGNMENT, bytes) != 0)
    return standin.last_error = GPU_OUT_OF_MEMORY;
  Resource *memory = create(kind);
  memory->data = memset(*pointer, 0, bytes);
  memory->bytes = bytes;
  return 0;
}

static int allocate(void **pointer, size_t bytes) {
  MAY_FAIL();
  return allocate_as(MEMORY, pointer, bytes);
}

static int allocate_mapped(void **pointer, size_t bytes, unsigned flags) {
  MAY_FAIL();
  EXPECT(flags & GPU_HOST_MAPPED);
  return allocate_as(MAPPED_MEMORY, pointer, bytes);
}

static int release_mapped(void *memory) {
  EXPECT(!is_any_capturing());
  return destroy(__func__, memory, MAPPED_MEMORY);
}

static int release(void *memory) {
  EXPECT(!is_any_capturing());
  return destroy(__func__, memory, MEMORY);
}

static const Resource *allocation_at(const void *pointer) {
  for (const Resource *memory = resources; memory; memory = memory->next)
    if (memory->kind == MEMORY && (uintptr_t)pointer - (uintptr_t)memory->data < memory->bytes)
      return memory;
  return NULL;
}

static bool is_on_device(const char *pointer, size_t bytes) {
  const Resource *memory = allocation_at(pointer);
  return memory && memory->device == standin.current && bytes <= memory->bytes - (pointer - memory->data);
}

static int fill(void *memory, unsigned char value, size_t bytes, void *stream) {
  MAY_FAIL();
  EXPECT(is_stream(stream) && is_on_device(memory, bytes));
  if (!is_capturing(stream))
    memset(memory, value, bytes);
  return 0;
}

int copy(void *to, const void *from, size_t bytes, void *stream) {
  const bool writes_device = is_on_device(to, bytes), reads_device = is_on_device(from, bytes);
  EXPECT(is_stream(stream) && (writes_device || reads_device));
  EXPECT((writes_device || !allocation_at(to)) && (reads_device || !allocation_at(from)));
  EXPECT(!is_capturing(stream) || (writes_device && reads_device));
  if (!is_capturing(stream))
    memmove(to, from, bytes);
  return 0;
}

/* ---- Streams and events ---- */

static int create_stream(void **stream, unsigned flags) {
  MAY_FAIL();
  EXPECT(is_gpu(standin.current) && flags == GPU_STREAM_NON_BLOCKING);
  Resource *created = *stream = create(STREAM);
  created->is_in_part = standin.part.has_new_streams || standin.part.is_current;
  return 0;
}

static int wait_stream(void *stream) {
  MAY_FAIL();
  EXPECT(is_stream(stream) && !is_capturing(stream));
  return 0;
}

static int destroy_stream(void *stream) { return destroy(__func__, stream, STREAM); }

static int create_event(void **event, unsigned flags) {
  MAY_FAIL();
  EXPECT(is_gpu(standin.current) && flags == GPU_EVENT_TIMED);
  *event = create(EVENT);
  return 0;
}

static int record_event(void *event, void *stream) {
  MAY_FAIL();
  EXPECT(find(event, EVENT) && is_stream(stream));
  find(event, EVENT)->is_recorded = !is_capturing(stream);
  find(event, EVENT)->recorded_in = is_capturing(stream) ? find(stream, STREAM)->capture : 0;
  return 0;
}

static int follow_event(void *stream, void *event, unsigned flags) {
  MAY_FAIL();
  EXPECT(find(event, EVENT) && is_stream(stream) && flags == 0);
  const uint64_t capture = find(event, EVENT)->recorded_in;
  Resource *follower = find(stream, STREAM);
  EXPECT(is_capturing(stream) ? follower->capture == capture : !capture || follower);
  if (capture)
    follower->capture = capture;
  return 0;
}

static bool is_recorded(const void *event) { return find(event, EVENT) && find(event, EVENT)->is_recorded; }

static int wait_event(void *event) {
  MAY_FAIL();
  EXPECT(is_recorded(event) && !is_any_capturing());
  return 0;
}

static int elapsed(float *milliseconds, void *start, void *end) {
  MAY_FAIL();
  EXPECT(is_recorded(start) && is_recorded(end));
  *milliseconds = 0.25F;
  return 0;
}

static int destroy_event(void *event) { return destroy(__func__, event, EVENT); }

/* ---- Graphs ---- */

static int begin_capture(void *handle, int mode) {
  MAY_FAIL();
  Resource *stream = find(handle, STREAM);
  EXPECT(stream && !stream->capture && mode == GPU_CAPTURE_THREAD_LOCAL);
  stream->capture = ++captures;
  stream->launches = (Launches){0};
  return 0;
}

/* A capture ends even if that fails. */
static int end_capture(void *handle, void **recording) {
  Resource *stream = find(handle, STREAM);
  EXPECT(stream && stream->capture);
  const uint64_t ended = stream->capture;
  for (Resource *joined = resources; joined; joined = joined->next)
    joined->capture = joined->capture == ended ? 0 : joined->capture;
  MAY_FAIL();
  Resource *recorded = *recording = create(RECORDING);
  recorded->launches = stream->launches;
  return 0;
}

/* The first capture's id is 0. */
static int capture_info(void *stream, int *state, uint64_t *id) {
  MAY_FAIL();
  EXPECT(is_stream(stream));
  *state = is_capturing(stream);
  if (*state)
    *id = find(stream, STREAM)->capture - 1;
  return 0;
}

static int instantiate(void **handle, void *recording, uint64_t flags) {
  MAY_FAIL();
  const Resource *recorded = find(recording, RECORDING);
  EXPECT(recorded && flags == 0);
  Resource *graph = *handle = create(GRAPH);
  graph->launches = recorded->launches;
  return 0;
}

static int destroy_recording(void *recording) { return destroy(__func__, recording, RECORDING); }

static int launch_graph(void *graph, void *stream) {
  MAY_FAIL();
  EXPECT(find(graph, GRAPH) && is_stream(stream));
  queue(find(graph, GRAPH)->launches, stream);
  return 0;
}

static int destroy_graph(void *graph) { return destroy(__func__, graph, GRAPH); }

GPU_CALLS(EXPORT_COMMON)
