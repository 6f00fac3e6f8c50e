/* What the cuda and hip backends do alike with a device. Every call makes it current, and puts back the
 * caller's. */
#pragma once

#include "runtime/backend.h"
#include "runtime/gpu/api.h"

enum { STAYED = -1 };

/* NULL, and the two other handles whose meaning depends on the thread: legacy and per-thread. */
static inline bool is_default_stream(j3d_stream stream) { return (uintptr_t)stream <= 2; }

typedef struct {
  const char *name, *meaning;
} GpuError;

typedef struct {
  const char *platform, *library, *cure; /* for messages */
  const char *const *symbols;            /* of GPU_CALLS */
  const char *const *own_symbols;
  /* Gives the vendor's result. Sets `way_back`, for `leave`, only if it changed the current device. */
  int (*enter)(const Device *device, bool uses_default_stream, int *way_back);
  void (*leave)(const Device *device, int way_back);
  GpuError (*take_error)(const Device *device, int result);
} GpuVendor;

/* Each backend's own struct begins with this. */
struct Device {
  const GpuVendor *vendor;
  GpuCalls calls;
  int version; /* as the vendor numbers it */
};

/* Binds `library`, which is NULL if dlopen has just failed, to the common calls and to `own_calls`. Then
 * starts it, and requires a device `ordinal`. */
j3d_status gpu_start(Device *device, const GpuVendor *vendor, void *library, void *own_calls, int ordinal);

/* Turns the vendor's result into a status, with a message that names the call. */
j3d_status gpu_status(const Device *device, int result, const char *call);

j3d_status gpu_enter(const Device *device, bool uses_default_stream, int *way_back);
j3d_status gpu_leave(const Device *device, int way_back, int result, const char *call);

/* The status of `call`, made while the device is current. */
#define ON_GPU(device, name, call) ENTERED(device, false, name, call)
#define ON_STREAM(device, stream, name, call) ENTERED(device, is_default_stream(stream), name, call)
#define ENTERED(device, uses_default_stream, name, call)                                                     \
  __extension__({                                                                                            \
    int way_back = STAYED;                                                                                   \
    const j3d_status entered = gpu_enter(device, uses_default_stream, &way_back);                            \
    entered == J3D_OK ? gpu_leave(device, way_back, call, name) : entered;                                   \
  })

j3d_status gpu_load(Device *device, const Text *binary, void **module);
void gpu_unload(Device *device, void *module);
j3d_status gpu_find_kernel(Device *device, void *module, const KernelShape *shape, void **function);
j3d_status gpu_allocate(Device *device, size_t bytes, void **memory);
void gpu_release(Device *device, void *memory);
j3d_status gpu_allocate_mapped(Device *device, size_t bytes, void **memory);
void gpu_release_mapped(Device *device, void *memory);
j3d_status gpu_fill(Device *device, void *memory, uint8_t value, size_t bytes, j3d_stream stream);
j3d_status gpu_create_stream(Device *device, j3d_stream *stream);
j3d_status gpu_wait_stream(Device *device, j3d_stream stream);
void gpu_destroy_stream(Device *device, j3d_stream stream);
j3d_status gpu_create_event(Device *device, j3d_event *event);
j3d_status gpu_record_event(Device *device, j3d_event event, j3d_stream stream);
j3d_status gpu_follow_event(Device *device, j3d_stream stream, j3d_event event);
j3d_status gpu_elapsed(Device *device, j3d_event start, j3d_event end, double *microseconds);
void gpu_destroy_event(Device *device, j3d_event event);
j3d_status gpu_begin_capture(Device *device, j3d_stream stream);
j3d_status gpu_end_capture(Device *device, j3d_stream stream, j3d_graph *graph);
j3d_status gpu_capture_id(Device *device, j3d_stream stream, uint64_t *id);
j3d_status gpu_launch_graph(Device *device, j3d_graph graph, j3d_stream stream);
void gpu_destroy_graph(Device *device, j3d_graph graph);

/* The fields of a Backend in which the two do not differ. */
#define GPU_BACKEND_FIELDS                                                                                   \
  .allocate = gpu_allocate, .release = gpu_release, .allocate_mapped = gpu_allocate_mapped,                  \
  .release_mapped = gpu_release_mapped, .fill = gpu_fill, .create_stream = gpu_create_stream,                \
  .wait_stream = gpu_wait_stream, .destroy_stream = gpu_destroy_stream, .create_event = gpu_create_event,    \
  .record_event = gpu_record_event, .follow_event = gpu_follow_event, .elapsed = gpu_elapsed,                \
  .destroy_event = gpu_destroy_event, .begin_capture = gpu_begin_capture, .end_capture = gpu_end_capture,    \
  .capture_id = gpu_capture_id, .launch_graph = gpu_launch_graph, .destroy_graph = gpu_destroy_graph
