/* The hip backend: what runtime/gpu/ cannot do for it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/gpu/rtc.h"
#include "runtime/hip/hiprtc.h"
#include "runtime/hip/runtime.h"

static j3d_status describe(HipDevice *hip, Target *target, DeviceInfo *info) {
  HipProperties properties = {0};
  Target native;
  TRY(HIP(hipGetDevicePropertiesR0600, &properties, hip->ordinal));
  TRY(target_for_amd_gpu(properties.gcnArchName, properties.warpSize, &native));
  native.shared_bytes = (int)properties.sharedMemPerBlock;
  TRY(target_fit_to_device(&native, target));
  FORMAT(info->model, "%s", *properties.name ? properties.name : native.name);
  /* On RDNA these are workgroup processors of two compute units, which is also what a block runs on. */
  info->multiprocessors = properties.multiProcessorCount;
  info->driver_version = hip->gpu.version / 10000000 * 1000 + hip->gpu.version / 100000 % 100 * 10;
  hip->can_cooperate = properties.cooperativeLaunch;
  return J3D_OK;
}

static void close_device(Device *device) { free(device); }

static j3d_status open_device(int ordinal, Target *target, DeviceInfo *info, Device **opened) {
  HipDevice hip = {0};
  TRY(runtime_attach(&hip, ordinal));
  TRY(describe(&hip, target, info));
  HipDevice *kept = malloc(sizeof hip);
  if (!kept)
    return OUT_OF_MEMORY();
  *kept = hip;
  *opened = &kept->gpu;
  return J3D_OK;
}

/* HIP does not promise to copy a module's image. */
typedef struct {
  void *handle;
  char image[];
} HipModule;

static j3d_status load(Device *device, const Text *binary, void **loaded) {
  HipModule *module = malloc(sizeof *module + binary->length);
  if (!module)
    return OUT_OF_MEMORY();
  const Text image = {.data = memcpy(module->image, binary->data, binary->length), .length = binary->length};
  const j3d_status status = gpu_load(device, &image, &module->handle);
  if (status == J3D_OK)
    *loaded = module;
  else
    free(module);
  return status;
}

static void unload(Device *device, void *module) {
  gpu_unload(device, ((HipModule *)module)->handle);
  free(module);
}

static j3d_status find_kernel(Device *device, void *module, const KernelShape *shape, void **function) {
  return gpu_find_kernel(device, ((HipModule *)module)->handle, shape, function);
}

/* ROCm 6.3 cannot record a cooperative launch, and some devices have none. There an ordinary one serves: its
 * blocks, at most one a multiprocessor, all start as soon as the work before them makes room. */
static j3d_status should_cooperate(HipDevice *hip, const Launch *launch, j3d_stream stream,
                                   bool *cooperates) {
  uint64_t capture = 0;
  const bool could = launch->together && hip->can_cooperate;
  if (could && stream)
    TRY(gpu_capture_id(&hip->gpu, stream, &capture));
  *cooperates = could && !capture;
  return J3D_OK;
}

static j3d_status launch_kernel(Device *device, const Launch *launch, j3d_stream stream) {
  HipDevice *hip = (HipDevice *)device;
  const Kernel *kernel = launch->kernel;
  REQUIRE(!launch->cluster, "AMD GPUs have no clusters, but a launch asks for one of %d blocks",
          launch->cluster);
  REQUIRE(launch->blocks * kernel->threads <= UINT32_MAX,
          "the problem needs %" PRId64 " blocks of %d threads, more than one HIP launch can have; split it",
          launch->blocks, kernel->threads);
  bool cooperates;
  TRY(should_cooperate(hip, launch, stream, &cooperates));
  void *parameters[] = {(void *)launch->args};
  if (cooperates)
    return HIP_ON_GPU(hipModuleLaunchCooperativeKernel, kernel->function, (unsigned)launch->blocks, 1, 1,
                      kernel->threads, 1, 1, kernel->shared_bytes, stream, parameters);
  return HIP_ON_GPU(hipModuleLaunchKernel, kernel->function, (unsigned)launch->blocks, 1, 1, kernel->threads,
                    1, 1, kernel->shared_bytes, stream, parameters, NULL);
}

static j3d_status copy(Device *device, void *to, const void *from, size_t bytes, j3d_stream stream) {
  const HipDevice *hip = (HipDevice *)device;
  return HIP_ON_GPU(hipMemcpyAsync, to, from, bytes, hipMemcpyDefault, stream);
}

const Backend HIP_BACKEND = {
    .name = "hip",
    .vendor = "amd",
    .options = HIPRTC_OPTIONS,
    .open_compiler = hiprtc_open,
    .close_compiler = rtc_close,
    .compile = hiprtc_compile,
    .open = open_device,
    .close = close_device,
    .load = load,
    .unload = unload,
    .find_kernel = find_kernel,
    .launch = launch_kernel,
    .copy = copy,
    GPU_BACKEND_FIELDS,
};
