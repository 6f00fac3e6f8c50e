#include "runtime/gpu/device.h"

#include <dlfcn.h>

#include "runtime/library.h"

#define NAME_OF(field) device->vendor->symbols[offsetof(GpuCalls, field) / sizeof(void *)]
#define CALL(field, ...) gpu_status(device, device->calls.field(__VA_ARGS__), NAME_OF(field))
#define CALL_ON_GPU(field, ...) ON_GPU(device, NAME_OF(field), device->calls.field(__VA_ARGS__))
#define CALL_ON_STREAM(field, ...) ON_STREAM(device, stream, NAME_OF(field), device->calls.field(__VA_ARGS__))

j3d_status gpu_status(const Device *device, int result, const char *call) {
  if (result == 0)
    return J3D_OK;
  const GpuError error = device->vendor->take_error(device, result);
  const j3d_status status = result == GPU_OUT_OF_MEMORY       ? J3D_ERROR_MEMORY
                            : result == GPU_TOO_MANY_TOGETHER ? J3D_ERROR_UNSUPPORTED
                                                              : J3D_ERROR_DEVICE;
  return FAIL(status, "%s failed with %s (%d): %s", call, error.name ? error.name : "an error", result,
              error.meaning ? error.meaning : "no description");
}

j3d_status gpu_enter(const Device *device, bool uses_default_stream, int *way_back) {
  return gpu_status(device, device->vendor->enter(device, uses_default_stream, way_back),
                    "making the device current");
}

j3d_status gpu_leave(const Device *device, int way_back, int result, const char *call) {
  if (way_back != STAYED)
    device->vendor->leave(device, way_back);
  return gpu_status(device, result, call);
}

/* Clean-up goes on whatever fails, and keeps the message of the failure that led to it. */
static void destroy(const Device *device, int (*call)(void *), void *handle) {
  int way_back = STAYED;
  const int entered = device->vendor->enter(device, false, &way_back), destroyed = call(handle);
  if (entered || destroyed)
    device->vendor->take_error(device, destroyed ? destroyed : entered);
  gpu_leave(device, way_back, 0, NULL);
}

static j3d_status count_devices(const Device *device, int *count) {
  TRY(CALL(init, 0));
  TRY(CALL(count_devices, count));
  return *count ? J3D_OK : FAIL(J3D_ERROR_UNAVAILABLE, "none is listed");
}

j3d_status gpu_start(Device *device, const GpuVendor *vendor, void *library, void *own_calls, int ordinal) {
  if (!library)
    return FAIL(J3D_ERROR_UNAVAILABLE, "no %s (%s); %s", vendor->library, dlerror(), vendor->cure);
  char title[WORD_BYTES];
  FORMAT(title, "the %s", vendor->library);
  device->vendor = vendor;
  TRY(library_bind_all(library, title, vendor->symbols, &device->calls));
  TRY(library_bind_all(library, title, vendor->own_symbols, own_calls));
  int count = 0;
  if (count_devices(device, &count) != J3D_OK)
    return FAIL(J3D_ERROR_UNAVAILABLE, "no usable %s device (%s); check %s_VISIBLE_DEVICES, %s",
                vendor->platform, j3d_last_error(), vendor->platform, vendor->cure);
  REQUIRE(ordinal < count, "device %d was asked for, but there are %d", ordinal, count);
  return CALL(version, &device->version);
}

j3d_status gpu_load(Device *device, const Text *binary, void **module) {
  return CALL_ON_GPU(load, module, binary->data);
}

void gpu_unload(Device *device, void *module) { destroy(device, device->calls.unload, module); }

j3d_status gpu_find_kernel(Device *device, void *module, const KernelShape *shape, void **function) {
  return CALL_ON_GPU(find_kernel, function, module, shape->name);
}

j3d_status gpu_allocate(Device *device, size_t bytes, void **memory) {
  return CALL_ON_GPU(allocate, memory, bytes);
}

void gpu_release(Device *device, void *memory) { destroy(device, device->calls.release, memory); }

j3d_status gpu_allocate_mapped(Device *device, size_t bytes, void **memory) {
  return CALL_ON_GPU(allocate_mapped, memory, bytes, GPU_HOST_PORTABLE | GPU_HOST_MAPPED);
}

void gpu_release_mapped(Device *device, void *memory) {
  destroy(device, device->calls.release_mapped, memory);
}

j3d_status gpu_fill(Device *device, void *memory, uint8_t value, size_t bytes, j3d_stream stream) {
  return CALL_ON_STREAM(fill, memory, value, bytes, stream);
}

j3d_status gpu_create_stream(Device *device, j3d_stream *stream) {
  return CALL_ON_GPU(create_stream, stream, GPU_STREAM_NON_BLOCKING);
}

j3d_status gpu_wait_stream(Device *device, j3d_stream stream) { return CALL_ON_STREAM(wait_stream, stream); }

void gpu_destroy_stream(Device *device, j3d_stream stream) {
  destroy(device, device->calls.destroy_stream, stream);
}

j3d_status gpu_create_event(Device *device, j3d_event *event) {
  return CALL_ON_GPU(create_event, event, GPU_EVENT_TIMED);
}

j3d_status gpu_record_event(Device *device, j3d_event event, j3d_stream stream) {
  return CALL_ON_STREAM(record_event, event, stream);
}

j3d_status gpu_follow_event(Device *device, j3d_stream stream, j3d_event event) {
  return CALL_ON_STREAM(follow_event, stream, event, 0);
}

j3d_status gpu_elapsed(Device *device, j3d_event start, j3d_event end, double *microseconds) {
  float milliseconds = 0;
  TRY(CALL_ON_GPU(wait_event, end));
  TRY(CALL_ON_GPU(elapsed, &milliseconds, start, end));
  *microseconds = milliseconds * 1e3;
  return J3D_OK;
}

void gpu_destroy_event(Device *device, j3d_event event) {
  destroy(device, device->calls.destroy_event, event);
}

j3d_status gpu_begin_capture(Device *device, j3d_stream stream) {
  return CALL_ON_STREAM(begin_capture, stream, GPU_CAPTURE_THREAD_LOCAL);
}

j3d_status gpu_end_capture(Device *device, j3d_stream stream, j3d_graph *graph) {
  void *recording = NULL;
  TRY(CALL_ON_STREAM(end_capture, stream, &recording));
  const j3d_status status = CALL_ON_GPU(instantiate, graph, recording, 0);
  destroy(device, device->calls.destroy_recording, recording);
  return status;
}

j3d_status gpu_capture_id(Device *device, j3d_stream stream, uint64_t *id) {
  int state = GPU_NOT_CAPTURING;
  uint64_t vendors_id = 0;
  TRY(CALL_ON_STREAM(capture_info, stream, &state, &vendors_id));
  *id = state == GPU_NOT_CAPTURING ? 0 : vendors_id + 1;
  return J3D_OK;
}

j3d_status gpu_launch_graph(Device *device, j3d_graph graph, j3d_stream stream) {
  return CALL_ON_STREAM(launch_graph, graph, stream);
}

void gpu_destroy_graph(Device *device, j3d_graph graph) {
  destroy(device, device->calls.destroy_graph, graph);
}
