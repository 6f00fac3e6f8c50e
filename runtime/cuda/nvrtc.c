#include "runtime/cuda/nvrtc.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/library.h"
#include "runtime/rtc.h"

enum {
  OLDEST_VERSION = 1108,
  FIRST_WITH_SPECIFIC_TARGETS = 1200,
  FIRST_WITH_OWN_CACHE = 1209,
  MAX_ARCHS = 64
};

struct Compiler {
  CompilerInfo info;
  Rtc rtc;
  int (*version)(int *major, int *minor);
  int (*count_archs)(int *count);
  int (*list_archs)(int *archs);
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

static j3d_status bind(Compiler *compiler, void *library, int driver_version) {
  static const Symbol SYMBOLS[] = {{"nvrtcVersion", offsetof(Compiler, version)},
                                   {"nvrtcGetNumSupportedArchs", offsetof(Compiler, count_archs)},
                                   {"nvrtcGetSupportedArchs", offsetof(Compiler, list_archs)}};
  TRY(library_bind(library, "NVRTC", SYMBOLS, COUNT_OF(SYMBOLS), compiler));
  TRY(rtc_bind(&compiler->rtc, library, "nvrtc", "CUBIN"));
  int major = 0, minor = 0;
  compiler->version(&major, &minor);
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
  library_preload_siblings(dlsym(library, "nvrtcVersion"), builtins);
  return J3D_OK;
}

j3d_status nvrtc_open(int driver_version, Compiler **compiler) {
  const char *chosen = environment("JIT3D_NVRTC");
  void *library = chosen ? library_open(chosen) : find_library(driver_version);
  if (!library)
    return FAIL(J3D_ERROR_UNAVAILABLE, "cannot load NVRTC (%s); %s",
                chosen ? dlerror() : "no libnvrtc.so that suits the driver was found", CURE);
  Compiler *opened = calloc(1, sizeof *opened);
  if (!opened)
    return OUT_OF_MEMORY();
  const j3d_status status = bind(opened, library, driver_version);
  if (status == J3D_OK)
    *compiler = opened;
  else
    free(opened);
  return status;
}

void nvrtc_close(Compiler *compiler) { free(compiler); }

static bool knows_capability(const Compiler *compiler, long capability) {
  int count = 0, archs[MAX_ARCHS];
  if (compiler->count_archs(&count) != 0 || count > MAX_ARCHS || compiler->list_archs(archs) != 0)
    return true; /* let the compile itself tell */
  for (int i = 0; i < count; i++)
    if (archs[i] == capability)
      return true;
  return false;
}

j3d_status nvrtc_compile(Compiler *compiler, const Target *target, const Source *source, Text *binary) {
  const int version = compiler->info.version;
  char *suffix, arch[2 * WORD_BYTES];
  const long capability = strtol(target->name + strcspn(target->name, "0123456789"), &suffix, 10);
  if (!knows_capability(compiler, capability))
    return FAIL(J3D_ERROR_UNAVAILABLE, "%s cannot compile for %s; set JIT3D_NVRTC to one that can",
                compiler->info.name, target->name);
  /* What needs the suffix says so with J3D_LEAST_COMPILER, and never gets here on an old compiler. */
  FORMAT(arch, "-arch=sm_%ld%s", capability, version >= FIRST_WITH_SPECIFIC_TARGETS ? suffix : "");
  const char *const more[] = {arch, version >= FIRST_WITH_OWN_CACHE ? "--no-cache" : NULL, NULL};
  return rtc_compile(&compiler->rtc, source, NVRTC_OPTIONS, more, binary);
}
