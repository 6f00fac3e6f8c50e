#include "runtime/cuda/nvrtc.h"

#include <dlfcn.h>
#include <limits.h>

#include "runtime/cuda/api.h"
#include "runtime/gpu/rtc.h"
#include "runtime/library.h"

enum {
  OLDEST_VERSION = 1108,
  FIRST_WITH_SPECIFIC_TARGETS = 1200,
  FIRST_WITH_OWN_CACHE = 1209,
  MAX_ARCHS = 64
};

struct Compiler {
  CompilerInfo info;
  RtcCalls rtc;
  NvrtcCalls calls;
  int driver_version;
  int capability; /* that it compiles for; 0 if it knows none that would do */
  bool gives_ptx;
};

const char *const NVRTC_OPTIONS[] = {"--std=c++17", NULL};

static const char CURE[] = "install NVRTC 11.8 or later (it comes with the CUDA toolkit, and in NVIDIA's "
                           "nvidia-cuda-nvrtc wheel), set JIT3D_NVRTC to its libnvrtc.so, or use a cache "
                           "that `jit3d warm` filled elsewhere";

/* A binary only loads on a driver of its compiler's major version or later. */
static void *find_library(int driver_version) {
  static const struct {
    int major;
    const char *name;
  } SONAMES[] = {{13, "libnvrtc.so.13"}, {12, "libnvrtc.so.12"}, {11, "libnvrtc.so.11.2"}};
  const char *toolkits[] = {environment("CUDA_HOME"), environment("CUDA_PATH"), "/usr/local/cuda"};
  for (int i = 0; i < COUNT_OF(SONAMES); i++) {
    if (driver_version && SONAMES[i].major * 1000 > driver_version)
      continue;
    void *library = library_open(SONAMES[i].name);
    for (int j = 0; !library && j < COUNT_OF(toolkits); j++) {
      char path[PATH_MAX];
      if (toolkits[j] && FORMAT(path, "%s/lib64/%s", toolkits[j], SONAMES[i].name))
        library = library_open(path);
    }
    if (library)
      return library;
  }
  return NULL;
}

static j3d_status bind(Compiler *compiler, int driver_version) {
  const char *chosen = environment("JIT3D_NVRTC");
  void *library = chosen ? library_open(chosen) : find_library(driver_version);
  if (!library)
    return FAIL(J3D_ERROR_UNAVAILABLE, "cannot load NVRTC (%s); %s",
                chosen ? dlerror() : "no libnvrtc.so that suits the driver was found", CURE);
  TRY(library_bind_all(library, "NVRTC", (const char *const[]){NVRTC_CALLS(SYMBOL) NULL}, &compiler->calls));
  TRY(library_bind_all(library, "NVRTC", (const char *const[]){RTC_CALLS(CUDA_SYMBOL) NULL}, &compiler->rtc));
  int major = 0, minor = 0;
  compiler->calls.nvrtcVersion(&major, &minor);
  compiler->driver_version = driver_version;
  CompilerInfo *info = &compiler->info;
  FORMAT(info->name, "NVRTC %d.%d", major, minor);
  info->version = major * 100 + minor;
  info->least_driver = major * 1000;
  if (info->version < OLDEST_VERSION)
    return FAIL(J3D_ERROR_UNAVAILABLE, "%s is too old; %s", info->name, CURE);
  if (driver_version && driver_version < info->least_driver)
    return FAIL(
        J3D_ERROR_UNAVAILABLE,
        "this CUDA %d driver cannot load code from %s; upgrade it, or set JIT3D_NVRTC to an older one",
        driver_version / 1000, info->name);
  char builtins[2 * WORD_BYTES];
  FORMAT(builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
  library_open_siblings(library, builtins);
  return J3D_OK;
}

j3d_status nvrtc_open(int driver_version, Compiler **compiler) {
  return rtc_open(sizeof(Compiler), bind, driver_version, compiler);
}

static int newest_known_up_to(const NvrtcCalls *calls, int capability) {
  int count = 0, archs[MAX_ARCHS], newest = 0;
  if (calls->nvrtcGetNumSupportedArchs(&count) != 0 || count > MAX_ARCHS ||
      calls->nvrtcGetSupportedArchs(archs) != 0)
    return capability; /* let the compile itself tell */
  for (int i = 0; i < count; i++)
    if (archs[i] <= capability && archs[i] > newest)
      newest = archs[i];
  return newest;
}

/* A GPU that NVRTC does not know gets the PTX of the newest that it does. That is kept under the GPU's own
 * name, so that a cache hit need not ask the compiler, and a later compiler's CUBIN takes its place. */
void nvrtc_aim(Compiler *compiler, const Target *target) {
  CompilerInfo *info = &compiler->info;
  compiler->capability = newest_known_up_to(&compiler->calls, target_capability(target));
  compiler->gives_ptx = target_is_virtual(target) || compiler->capability != target_capability(target);
  if (!compiler->gives_ptx)
    return;
  compiler->rtc.code_size = compiler->calls.nvrtcGetPTXSize; /* which counts the NUL that the driver needs */
  compiler->rtc.code = compiler->calls.nvrtcGetPTX;
  info->least_driver = info->version / 100 * 1000 + info->version % 100 * 10;
}

static j3d_status check_ptx_will_do(const Compiler *compiler, const Target *target) {
  const CompilerInfo *info = &compiler->info;
  const int driver = compiler->driver_version;
  bool fits = false;
  if (compiler->capability)
    TRY(target_fits_in_ptx(target, compiler->capability, &fits));
  if (!fits)
    return FAIL(J3D_ERROR_UNAVAILABLE, "%s cannot compile for %s; set JIT3D_NVRTC to one that can",
                info->name, target->name);
  if (driver && driver < info->least_driver)
    return FAIL(J3D_ERROR_UNAVAILABLE,
                "%s gives PTX for %s, which this CUDA %d.%d driver is too old to read; upgrade it, or set "
                "JIT3D_NVRTC to an older one",
                info->name, target->name, driver / 1000, driver % 1000 / 10);
  return J3D_OK;
}

j3d_status nvrtc_compile(Compiler *compiler, const Target *target, const Source *source, Text *binary) {
  const int version = compiler->info.version;
  char arch[2 * WORD_BYTES];
  if (compiler->gives_ptx) {
    TRY(check_ptx_will_do(compiler, target));
    FORMAT(arch, "-arch=compute_%d", compiler->capability);
  } else if (version >= FIRST_WITH_SPECIFIC_TARGETS) {
    FORMAT(arch, "-arch=%s", target->name);
  } else {
    /* What needs a suffix says so with J3D_LEAST_COMPILER, and never gets here. */
    FORMAT(arch, "-arch=sm_%d", compiler->capability);
  }
  const char *const more[] = {arch, version >= FIRST_WITH_OWN_CACHE ? "--no-cache" : NULL, NULL};
  return rtc_compile(&compiler->rtc, source, NVRTC_OPTIONS, more, binary);
}
