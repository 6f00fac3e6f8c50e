#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include "base/text.h"
#include "runtime/library.h"

enum { OLDEST_DRIVER = 11080 };

static const char CURE[] = "install NVIDIA's driver 520 or later, or set JIT3D_BACKEND=host to emulate a GPU";

j3d_status driver_open(Driver *driver) {
#define DESCRIBE(name, suffix, ...) {#name suffix, offsetof(Driver, name)},
  static const Symbol SYMBOLS[] = {CUDA_DRIVER_CALLS(DESCRIBE)};
#undef DESCRIBE
  const char *chosen = environment("JIT3D_CUDA_DRIVER");
  void *library = library_open(chosen ? chosen : "libcuda.so.1");
  if (!library)
    return FAIL(J3D_ERROR_UNAVAILABLE, "no CUDA driver (%s); %s", dlerror(), CURE);
  TRY(library_bind(library, "the CUDA driver", SYMBOLS, COUNT_OF(SYMBOLS), driver));
  if (driver_status(driver, driver->cuInit(0), "cuInit") != J3D_OK)
    return FAIL(J3D_ERROR_UNAVAILABLE, "no usable CUDA device (%s); check CUDA_VISIBLE_DEVICES, %s",
                j3d_last_error(), CURE);
  TRY(driver_status(driver, driver->cuDriverGetVersion(&driver->version), "cuDriverGetVersion"));
  if (driver->version < OLDEST_DRIVER)
    return FAIL(J3D_ERROR_UNAVAILABLE, "the driver supports CUDA %d.%d only; %s", driver->version / 1000,
                driver->version % 1000 / 10, CURE);
  return J3D_OK;
}

j3d_status driver_status(const Driver *driver, int result, const char *call) {
  if (result == 0)
    return J3D_OK;
  const char *name = NULL, *meaning = NULL;
  driver->cuGetErrorName(result, &name);
  driver->cuGetErrorString(result, &meaning);
  return FAIL(result == CU_OUT_OF_MEMORY ? J3D_ERROR_MEMORY : J3D_ERROR_DEVICE, "%s failed with %s (%d): %s",
              call, name ? name : "an error", result, meaning ? meaning : "no description");
}
