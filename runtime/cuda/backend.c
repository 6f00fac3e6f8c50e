/* The cuda backend's device side. Every call runs in the device's context and restores the caller's. */
#include <stdlib.h>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/nvrtc.h"

enum { DEFAULT_SHARED_LIMIT = 48 << 10, FIRST_DRIVER_CAPTURING_OVERLAP = 12030 };

struct Device {
  Driver driver;
  void *context;
  int handle;
  bool holds_primary;
  bool can_overlap;
};

/* Returns whether it pushed. If the push fails, so will the call that follows. */
static bool enter(const Device *device) {
  void *current = NULL;
  device->driver.cuCtxGetCurrent(&current);
  return current != device->context && device->driver.cuCtxPushCurrent(device->context) == 0;
}

static j3d_status leave(const Device *device, bool pushed, int result, const char *call) {
  void *popped;
  if (pushed)
    device->driver.cuCtxPopCurrent(&popped);
  return driver_status(&device->driver, result, call);
}

#define CALL(name, ...) driver_status(&device->driver, device->driver.name(__VA_ARGS__), #name)
#define CALL_IN_CONTEXT(name, ...)                                                                           \
  __extension__({                                                                                            \
    const bool pushed = enter(device);                                                                       \
    leave(device, pushed, device->driver.name(__VA_ARGS__), #name);                                          \
  })

/* Clean-up must not replace the message of the failure that led to it. */
#define CALL_QUIETLY(name, ...)                                                                              \
  do {                                                                                                       \
    const bool pushed = enter(device);                                                                       \
    device->driver.name(__VA_ARGS__);                                                                        \
    leave(device, pushed, 0, #name);                                                                         \
  } while (0)

static j3d_status attach(Device *device, int ordinal) {
  void *current = NULL;
  TRY(CALL(cuCtxGetCurrent, &current));
  if (ordinal < 0 && current) {
    device->context = current;
    return CALL(cuCtxGetDevice, &device->handle);
  }
  int count = 0;
  TRY(CALL(cuDeviceGetCount, &count));
  REQUIRE(ordinal < count, "device %d was asked for, but there are %d", ordinal, count);
  TRY(CALL(cuDeviceGet, &device->handle, ordinal < 0 ? 0 : ordinal));
  TRY(CALL(cuDevicePrimaryCtxRetain, &device->context, device->handle));
  device->holds_primary = true;
  return J3D_OK;
}

static j3d_status describe(Device *device, Target *target, DeviceInfo *info) {
  int major, minor;
  TRY(CALL(cuDeviceGetAttribute, &major, CU_DEVICE_MAJOR, device->handle));
  TRY(CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_MINOR, device->handle));
  TRY(target_for_capability(major * 10 + minor, target));
  TRY(CALL(cuDeviceGetAttribute, &target->shared_bytes, CU_DEVICE_SHARED_OPT_IN, device->handle));
  TRY(CALL(cuDeviceGetAttribute, &info->multiprocessors, CU_DEVICE_MULTIPROCESSORS, device->handle));
  info->driver_version = device->driver.version;
  device->can_overlap = params_number(&target->features, "HAS_LAUNCH_OVERLAP") &&
                        device->driver.version >= FIRST_DRIVER_CAPTURING_OVERLAP;
  return CALL(cuDeviceGetName, info->model, sizeof info->model, device->handle);
}

static void close_device(Device *device) {
  if (device->holds_primary)
    device->driver.cuDevicePrimaryCtxRelease(device->handle);
  free(device);
}

static j3d_status open_device(int ordinal, Target *target, DeviceInfo *info, Device **opened) {
  Device *device = calloc(1, sizeof *device);
  if (!device)
    return OUT_OF_MEMORY();
  j3d_status status = driver_open(&device->driver);
  if (status == J3D_OK)
    status = attach(device, ordinal);
  if (status == J3D_OK)
    status = describe(device, target, info);
  if (status == J3D_OK)
    *opened = device;
  else
    close_device(device);
  return status;
}

static j3d_status load(Device *device, const Text *binary, void **module) {
  return CALL_IN_CONTEXT(cuModuleLoadData, module, binary->data);
}

static void unload(Device *device, void *module) { CALL_QUIETLY(cuModuleUnload, module); }

static j3d_status find_kernel(Device *device, void *module, const KernelShape *shape, void **function) {
  TRY(CALL_IN_CONTEXT(cuModuleGetFunction, function, module, shape->name));
  if (shape->shared_bytes <= DEFAULT_SHARED_LIMIT)
    return J3D_OK;
  return CALL_IN_CONTEXT(cuFuncSetAttribute, *function, CU_FUNCTION_MAX_DYNAMIC_SHARED, shape->shared_bytes);
}

static j3d_status launch_kernel(Device *device, const Launch *launch, j3d_stream stream) {
  CuLaunchAttribute attributes[3];
  unsigned count = 0;
  if (launch->cluster)
    attributes[count++] = (CuLaunchAttribute){CU_LAUNCH_CLUSTER, {.cluster = {launch->cluster, 1, 1}}};
  if (launch->together)
    attributes[count++] = (CuLaunchAttribute){CU_LAUNCH_COOPERATIVE, {.flag = 1}};
  if (launch->overlap && device->can_overlap)
    attributes[count++] = (CuLaunchAttribute){CU_LAUNCH_PROGRAMMATIC_SERIALIZATION, {.flag = 1}};
  const Kernel *kernel = launch->kernel;
  const CuLaunchConfig config = {{(unsigned)launch->blocks, 1, 1},
                                 {kernel->threads, 1, 1},
                                 kernel->shared_bytes,
                                 stream,
                                 attributes,
                                 count};
  void *parameters[] = {(void *)launch->args};
  return CALL_IN_CONTEXT(cuLaunchKernelEx, &config, kernel->function, parameters, NULL);
}

static j3d_status allocate(Device *device, size_t bytes, void **memory) {
  return CALL_IN_CONTEXT(cuMemAlloc, memory, bytes);
}

static void release(Device *device, void *memory) { CALL_QUIETLY(cuMemFree, memory); }

static j3d_status copy(Device *device, void *to, const void *from, size_t bytes, j3d_stream stream) {
  return CALL_IN_CONTEXT(cuMemcpyAsync, to, from, bytes, stream);
}

static j3d_status fill(Device *device, void *memory, uint8_t value, size_t bytes, j3d_stream stream) {
  return CALL_IN_CONTEXT(cuMemsetD8Async, memory, value, bytes, stream);
}

static j3d_status create_stream(Device *device, j3d_stream *stream) {
  return CALL_IN_CONTEXT(cuStreamCreate, stream, CU_STREAM_NON_BLOCKING);
}

static j3d_status wait_stream(Device *device, j3d_stream stream) {
  return CALL_IN_CONTEXT(cuStreamSynchronize, stream);
}

static void destroy_stream(Device *device, j3d_stream stream) { CALL_QUIETLY(cuStreamDestroy, stream); }

static j3d_status create_event(Device *device, j3d_event *event) {
  return CALL_IN_CONTEXT(cuEventCreate, event, 0);
}

static j3d_status record_event(Device *device, j3d_event event, j3d_stream stream) {
  return CALL_IN_CONTEXT(cuEventRecord, event, stream);
}

static j3d_status elapsed(Device *device, j3d_event start, j3d_event end, double *microseconds) {
  float milliseconds;
  TRY(CALL_IN_CONTEXT(cuEventSynchronize, end));
  TRY(CALL_IN_CONTEXT(cuEventElapsedTime, &milliseconds, start, end));
  *microseconds = milliseconds * 1e3;
  return J3D_OK;
}

static void destroy_event(Device *device, j3d_event event) { CALL_QUIETLY(cuEventDestroy, event); }

static j3d_status begin_capture(Device *device, j3d_stream stream) {
  return CALL_IN_CONTEXT(cuStreamBeginCapture, stream, CU_CAPTURE_THREAD_LOCAL);
}

static j3d_status end_capture(Device *device, j3d_stream stream, j3d_graph *graph) {
  void *recorded;
  TRY(CALL_IN_CONTEXT(cuStreamEndCapture, stream, &recorded));
  const j3d_status status = CALL_IN_CONTEXT(cuGraphInstantiateWithFlags, graph, recorded, 0);
  CALL_QUIETLY(cuGraphDestroy, recorded);
  return status;
}

static j3d_status capture_id(Device *device, j3d_stream stream, uint64_t *id) {
  int state;
  TRY(CALL_IN_CONTEXT(cuStreamGetCaptureInfo, stream, &state, id, NULL, NULL, NULL));
  *id = state == CU_CAPTURE_NONE ? 0 : *id + 1;
  return J3D_OK;
}

static j3d_status launch_graph(Device *device, j3d_graph graph, j3d_stream stream) {
  return CALL_IN_CONTEXT(cuGraphLaunch, graph, stream);
}

static void destroy_graph(Device *device, j3d_graph graph) { CALL_QUIETLY(cuGraphExecDestroy, graph); }

const Backend CUDA_BACKEND = {
    .name = "cuda",
    .vendor = "nvidia",
    .compiles_in_threads = true,
    .options = NVRTC_OPTIONS,
    .open_compiler = nvrtc_open,
    .close_compiler = nvrtc_close,
    .compile = nvrtc_compile,
    .open = open_device,
    .close = close_device,
    .load = load,
    .unload = unload,
    .find_kernel = find_kernel,
    .launch = launch_kernel,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .fill = fill,
    .create_stream = create_stream,
    .wait_stream = wait_stream,
    .destroy_stream = destroy_stream,
    .create_event = create_event,
    .record_event = record_event,
    .elapsed = elapsed,
    .destroy_event = destroy_event,
    .begin_capture = begin_capture,
    .end_capture = end_capture,
    .capture_id = capture_id,
    .launch_graph = launch_graph,
    .destroy_graph = destroy_graph,
};
