/* The host backend's device side. Work runs at once, on the calling thread, unless its stream is capturing.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"
#include "runtime/host/compiler.h"
#include "runtime/host/instructions.h"
#include "runtime/host/scheduler.h"

enum { MEMORY_ALIGNMENT = 256, MAX_ARGS_BYTES = 4096, LARGEST_CLUSTER = 8 };

typedef struct Stream Stream;

struct Device {
  Stream *capturing;    /* those that began a capture or joined one */
  pthread_mutex_t lock; /* of that list, and for one grid at a time */
  Scheduler scheduler;
  int multiprocessors;
  atomic_uint_fast64_t captures;
};

typedef struct {
  int file;
  char path[WORD_BYTES];
  void *library;
} HostModule;

typedef struct {
  enum { LAUNCH, COPY, FILL } kind;
  Launch launch;
  _Alignas(16) char args[MAX_ARGS_BYTES];
  void *to;
  const void *from;
  size_t bytes;
  uint8_t value;
  int64_t turn; /* in a graph */
} Command;

/* A graph runs the streams that joined its capture as far ahead as their events allow, which is where a
 * missing one shows. So their commands take one turn, and the first stream's take very many. */
enum { TURNS_OF_THE_ORIGIN = 1 << 20 };

struct Stream {
  uint64_t capture;
  Text *recorded; /* an array of Commands by turn, which is all that a graph is */
  bool has_joined;
  int64_t turn; /* of its next command */
  Stream *next;
};

typedef struct {
  double time_us;
  uint64_t capture;
  int64_t turn;
} Event;

static j3d_status open_device(int ordinal, Target *target, DeviceInfo *info, Device **opened) {
  REQUIRE(ordinal <= 0, "device %d was asked for, but the host backend has one", ordinal);
  const char *shuffle = environment("JIT3D_HOST_SHUFFLE");
  int64_t seed = 0;
  REQUIRE(!shuffle || parse_integer(shuffle, &seed), "JIT3D_HOST_SHUFFLE is '%s'; expected an integer seed",
          shuffle);
  const char *size = environment("JIT3D_HOST_MULTIPROCESSORS");
  int64_t multiprocessors = 3; /* enough for kernels that share work out among them */
  REQUIRE(!size || (parse_integer(size, &multiprocessors) && multiprocessors >= 1 && multiprocessors <= 256),
          "JIT3D_HOST_MULTIPROCESSORS is '%s'; expected 1 to 256", size);
  Device *device = calloc(1, sizeof *device);
  if (!device)
    return OUT_OF_MEMORY();
  pthread_mutex_init(&device->lock, NULL);
  device->scheduler = (Scheduler){.wave = target->wave, .shuffle = (uint64_t)seed * 0x9e3779b97f4a7c15u};
  FORMAT(info->model, "host as %s", target->name);
  info->multiprocessors = device->multiprocessors = (int)multiprocessors;
  *opened = device;
  return J3D_OK;
}

static void close_device(Device *device) {
  stacks_free(&device->scheduler.stacks);
  pthread_mutex_destroy(&device->lock);
  free(device);
}

/* One context's kernels may be mapped where another's were. The loader's own lock orders the two, but
 * ThreadSanitizer cannot see that one. */
static pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;

/* The loader knows libraries by path, so a descriptor's number is only given up once its library is gone. */
static void unload(Device *device, void *handle) {
  (void)device;
  HostModule *module = handle;
  pthread_mutex_lock(&loader_lock);
  if (module->library)
    dlclose(module->library);
  if (module->file >= 0 && !dlopen(module->path, RTLD_NOW | RTLD_NOLOAD))
    close(module->file);
  pthread_mutex_unlock(&loader_lock);
  free(module);
}

static j3d_status load_from_memory(HostModule *module, const Text *binary) {
  module->file = memfd_create("jit3d-kernel", MFD_CLOEXEC);
  FORMAT(module->path, "/proc/self/fd/%d", module->file);
  if (module->file < 0 || write(module->file, binary->data, binary->length) != (ssize_t)binary->length)
    return FAIL(J3D_ERROR_IO, "cannot put a kernel in a memory file: %s", strerror(errno));
  module->library = dlopen(module->path, RTLD_NOW | RTLD_LOCAL);
  const Emulator **emulator = module->library ? dlsym(module->library, "emulator") : NULL;
  if (!emulator)
    return FAIL(J3D_ERROR_DEVICE, "cannot load a host kernel: %s", dlerror());
  *emulator = &EMULATOR;
  return J3D_OK;
}

static j3d_status load(Device *device, const Text *binary, void **loaded) {
  HostModule *module = calloc(1, sizeof *module);
  if (!module)
    return OUT_OF_MEMORY();
  pthread_mutex_lock(&loader_lock);
  const j3d_status status = load_from_memory(module, binary);
  pthread_mutex_unlock(&loader_lock);
  if (status == J3D_OK)
    *loaded = module;
  else
    unload(device, module);
  return status;
}

static j3d_status find_kernel(Device *device, void *module, const KernelShape *shape, void **function) {
  (void)device;
  *function = dlsym(((HostModule *)module)->library, shape->name);
  return *function ? J3D_OK : FAIL(J3D_ERROR_DEVICE, "the module has no kernel %s", shape->name);
}

static j3d_status record(Stream *stream, const Command *command) {
  text_append(stream->recorded, command, sizeof *command);
  TRY(text_status(stream->recorded));
  Command *first = (Command *)stream->recorded->data,
          *place = first + stream->recorded->length / sizeof *command - 1;
  for (; place > first && place[-1].turn > stream->turn; place--)
    *place = place[-1];
  *place = *command;
  place->turn = stream->turn;
  stream->turn += stream->has_joined ? 1 : TURNS_OF_THE_ORIGIN;
  return J3D_OK;
}

static j3d_status submit(Device *device, const Command *command, j3d_stream handle) {
  Stream *stream = handle;
  if (stream && stream->capture)
    return record(stream, command);
  j3d_status status = J3D_OK;
  Launch launch = command->launch;
  launch.args = command->args;
  pthread_mutex_lock(&device->lock);
  if (command->kind == LAUNCH)
    status = scheduler_run(&device->scheduler, &launch);
  else if (command->kind == COPY)
    memmove(command->to, command->from, command->bytes);
  else
    memset(command->to, command->value, command->bytes);
  pthread_mutex_unlock(&device->lock);
  return status;
}

static j3d_status launch_kernel(Device *device, const Launch *launch, j3d_stream stream) {
  Command command = {.kind = LAUNCH, .launch = *launch};
  REQUIRE(launch->args_bytes <= sizeof command.args, "%zu bytes of kernel arguments are too many",
          launch->args_bytes);
  memcpy(command.args, launch->args, launch->args_bytes);
  return submit(device, &command, stream);
}

static j3d_status count_together(Device *device, j3d_stream stream, int *blocks) {
  (void)stream;
  *blocks = device->multiprocessors;
  return J3D_OK;
}

static j3d_status largest_cluster(Device *device, const Kernel *kernel, j3d_stream stream, int *blocks) {
  (void)device, (void)kernel, (void)stream;
  *blocks = LARGEST_CLUSTER;
  return J3D_OK;
}

static j3d_status allocate(Device *device, size_t bytes, void **memory) {
  (void)device;
  if (posix_memalign(memory, MEMORY_ALIGNMENT, bytes) != 0)
    return OUT_OF_MEMORY();
  memset(*memory, POISON, bytes);
  return J3D_OK;
}

static void release(Device *device, void *memory) {
  (void)device;
  free(memory);
}

static j3d_status copy(Device *device, void *to, const void *from, size_t bytes, j3d_stream stream) {
  return submit(device, &(Command){.kind = COPY, .to = to, .from = from, .bytes = bytes}, stream);
}

static j3d_status fill(Device *device, void *memory, uint8_t value, size_t bytes, j3d_stream stream) {
  return submit(device, &(Command){.kind = FILL, .to = memory, .value = value, .bytes = bytes}, stream);
}

static j3d_status capture_id(Device *device, j3d_stream stream, uint64_t *id) {
  (void)device;
  *id = stream ? ((const Stream *)stream)->capture : 0;
  return J3D_OK;
}

static j3d_status begin_capture(Device *device, j3d_stream handle) {
  Stream *stream = handle;
  REQUIRE(!stream->capture, "the stream is already capturing");
  stream->recorded = calloc(1, sizeof *stream->recorded);
  if (!stream->recorded)
    return OUT_OF_MEMORY();
  stream->capture = ++device->captures;
  pthread_mutex_lock(&device->lock);
  stream->next = device->capturing;
  device->capturing = stream;
  pthread_mutex_unlock(&device->lock);
  return J3D_OK;
}

/* Ends the capture for this stream, and if it began it for those that joined. */
static void leave_capture(Device *device, const Stream *leaving) {
  const uint64_t ended = leaving->has_joined ? 0 : leaving->capture;
  pthread_mutex_lock(&device->lock);
  for (Stream **link = &device->capturing; *link;) {
    Stream *stream = *link;
    if (stream == leaving || stream->capture == ended) {
      *link = stream->next;
      *stream = (Stream){0};
    } else {
      link = &stream->next;
    }
  }
  pthread_mutex_unlock(&device->lock);
}

static void destroy_graph(Device *device, j3d_graph graph) {
  text_free(graph);
  release(device, graph);
}

/* As on a GPU, a command that could not be recorded spoils the capture. */
static j3d_status end_capture(Device *device, j3d_stream handle, j3d_graph *graph) {
  Stream *stream = handle;
  REQUIRE(stream->capture && !stream->has_joined, "the stream is not capturing");
  const j3d_status status = text_status(stream->recorded);
  if (status == J3D_OK)
    *graph = stream->recorded;
  else
    destroy_graph(device, stream->recorded);
  leave_capture(device, stream);
  return status;
}

static j3d_status launch_graph(Device *device, j3d_graph graph, j3d_stream stream) {
  const Text *recorded = graph;
  for (size_t offset = 0; offset < recorded->length; offset += sizeof(Command))
    TRY(submit(device, (const Command *)(recorded->data + offset), stream));
  return J3D_OK;
}

static j3d_status create_stream(Device *device, j3d_stream *stream) {
  (void)device;
  *stream = calloc(1, sizeof(Stream));
  return *stream ? J3D_OK : OUT_OF_MEMORY();
}

static j3d_status wait_stream(Device *device, j3d_stream stream) {
  uint64_t capture;
  TRY(capture_id(device, stream, &capture));
  return capture ? FAIL(J3D_ERROR_DEVICE, "cannot wait for a stream that is capturing") : J3D_OK;
}

static void destroy_stream(Device *device, j3d_stream handle) {
  Stream *stream = handle;
  if (stream->recorded && !stream->has_joined)
    destroy_graph(device, stream->recorded);
  leave_capture(device, stream);
  free(stream);
}

static j3d_status create_event(Device *device, j3d_event *event) {
  (void)device;
  *event = calloc(1, sizeof(Event));
  return *event ? J3D_OK : OUT_OF_MEMORY();
}

static j3d_status record_event(Device *device, j3d_event event, j3d_stream handle) {
  (void)device;
  const Stream *stream = handle;
  *(Event *)event = (Event){now_us(), stream ? stream->capture : 0, stream ? stream->turn : 0};
  return J3D_OK;
}

/* Outside a capture, the event's work is done already. */
static j3d_status follow_event(Device *device, j3d_stream handle, j3d_event followed) {
  Stream *stream = handle;
  const Event *event = followed;
  if (!event->capture)
    return J3D_OK;
  REQUIRE(stream, "the default stream cannot join a capture");
  pthread_mutex_lock(&device->lock);
  const Stream *member = device->capturing;
  while (member && member->capture != event->capture)
    member = member->next;
  if (member && !stream->capture) {
    *stream = (Stream){member->capture, member->recorded, .has_joined = true, .next = device->capturing};
    device->capturing = stream;
  }
  pthread_mutex_unlock(&device->lock);
  REQUIRE(stream->capture == event->capture, "the event was recorded in another capture");
  stream->turn = max_i64(stream->turn, event->turn);
  return J3D_OK;
}

static j3d_status elapsed(Device *device, j3d_event start, j3d_event end, double *microseconds) {
  (void)device;
  *microseconds = ((const Event *)end)->time_us - ((const Event *)start)->time_us;
  return J3D_OK;
}

const Backend HOST_BACKEND = {
    .name = "host",
    .vendor = "host",
    .default_target = "sm_90a",
    .is_emulation = true,
    .compiles_in_threads = true,
    .options = CXX_OPTIONS,
    .open_compiler = cxx_open,
    .close_compiler = cxx_close,
    .compile = cxx_compile,
    .open = open_device,
    .close = close_device,
    .load = load,
    .unload = unload,
    .find_kernel = find_kernel,
    .launch = launch_kernel,
    .count_together = count_together,
    .largest_cluster = largest_cluster,
    .allocate = allocate,
    .release = release,
    .allocate_mapped = allocate,
    .release_mapped = release,
    .copy = copy,
    .fill = fill,
    .create_stream = create_stream,
    .wait_stream = wait_stream,
    .destroy_stream = destroy_stream,
    .create_event = create_event,
    .record_event = record_event,
    .follow_event = follow_event,
    .elapsed = elapsed,
    .destroy_event = release,
    .begin_capture = begin_capture,
    .end_capture = end_capture,
    .capture_id = capture_id,
    .launch_graph = launch_graph,
    .destroy_graph = destroy_graph,
};
