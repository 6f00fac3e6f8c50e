/* The hip backend. It compiles, and opens no device. */
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/library.h"
#include "runtime/rtc.h"

struct Compiler {
  CompilerInfo info;
  Rtc rtc;
  int (*count_isas)(size_t *count);
  int (*isa_name)(size_t index, const char **name);
};

/* Native float atomics need coarse-grained memory, which is what hipMalloc gives. */
static const char *const OPTIONS[] = {"-std=c++17", "-O3", "-fno-strict-aliasing", "-munsafe-fp-atomics",
                                      NULL};

static void *open_first(const char *const *names, int count) {
  void *library = NULL;
  for (int i = 0; !library && i < count; i++)
    library = library_open(names[i]);
  return library;
}

static void *find_library(void) {
  static const char *const NAMES[] = {"libhiprtc.so.7", "libhiprtc.so.6", "/opt/rocm/lib/libhiprtc.so"};
  char path[PATH_MAX];
  const char *rocm = environment("ROCM_PATH");
  void *library = rocm && FORMAT(path, "%s/lib/libhiprtc.so", rocm) ? library_open(path) : NULL;
  return library ? library : open_first(NAMES, COUNT_OF(NAMES));
}

/* hiprtcVersion gives the same answer for different releases; the library's real file name does not. */
static void identify(void *symbol, CompilerInfo *info) {
  Dl_info library;
  char path[PATH_MAX], *rest;
  const char *suffix =
      dladdr(symbol, &library) && realpath(library.dli_fname, path) ? strstr(path, ".so.") : NULL;
  const char *version = suffix ? suffix + strlen(".so.") : "0";
  FORMAT(info->name, "hipRTC %s", version);
  const long major = strtol(version, &rest, 10), minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
  info->version = (int)(major * 100 + minor);
}

static j3d_status bind(Compiler *compiler, void *library) {
  static const char *const COMGR_NAMES[] = {"libamd_comgr.so.3", "libamd_comgr.so.2"};
  static const Symbol SYMBOLS[] = {{"amd_comgr_get_isa_count", offsetof(Compiler, count_isas)},
                                   {"amd_comgr_get_isa_name", offsetof(Compiler, isa_name)}};
  TRY(rtc_bind(&compiler->rtc, library, "hiprtc", "Code"));
  void *symbol = dlsym(library, "hiprtcCreateProgram");
  identify(symbol, &compiler->info);
  library_preload_siblings(symbol, "libamd_comgr.so.?");
  void *comgr = open_first(COMGR_NAMES, COUNT_OF(COMGR_NAMES));
  if (!comgr)
    return FAIL(J3D_ERROR_UNAVAILABLE, "hipRTC needs libamd_comgr; install it beside libhiprtc");
  return library_bind(comgr, "libamd_comgr", SYMBOLS, COUNT_OF(SYMBOLS), compiler);
}

static j3d_status open_compiler(int driver_version, Compiler **compiler) {
  (void)driver_version;
  const char *chosen = environment("JIT3D_HIPRTC");
  void *library = chosen ? library_open(chosen) : find_library();
  if (!library)
    return FAIL(J3D_ERROR_UNAVAILABLE,
                "cannot load hipRTC (%s); install ROCm 6 or later, or set JIT3D_HIPRTC to its libhiprtc.so",
                dlerror());
  Compiler *opened = calloc(1, sizeof *opened);
  if (!opened)
    return OUT_OF_MEMORY();
  const j3d_status status = bind(opened, library);
  if (status == J3D_OK)
    *compiler = opened;
  else
    free(opened);
  return status;
}

static void close_compiler(Compiler *compiler) { free(compiler); }

/* hipRTC crashes on a target that it does not know, so ask first. */
static bool knows_target(const Compiler *compiler, const char *target) {
  size_t count = 0;
  compiler->count_isas(&count);
  for (size_t i = 0; i < count; i++) {
    const char *isa; /* such as amdgcn-amd-amdhsa--gfx942 */
    if (compiler->isa_name(i, &isa) == 0 && strrchr(isa, '-') && same(strrchr(isa, '-') + 1, target))
      return true;
  }
  return false;
}

static j3d_status compile(Compiler *compiler, const Target *target, const Source *source, Text *binary) {
  if (!knows_target(compiler, target->name))
    return FAIL(J3D_ERROR_UNAVAILABLE, "%s cannot compile for %s; set JIT3D_HIPRTC to one that can",
                compiler->info.name, target->name);
  char arch[2 * WORD_BYTES];
  FORMAT(arch, "--offload-arch=%s", target->name);
  return rtc_compile(&compiler->rtc, source, OPTIONS, (const char *const[]){arch, NULL}, binary);
}

static j3d_status open_device(int ordinal, Target *target, DeviceInfo *info, Device **device) {
  (void)ordinal, (void)target, (void)info, (void)device;
  return FAIL(
      J3D_ERROR_UNAVAILABLE,
      "the hip backend compiles but cannot launch; use `jit3d warm --target gfx942`, or emulate an AMD "
      "GPU with the host backend and that target");
}

const Backend HIP_BACKEND = {
    .name = "hip",
    .vendor = "amd",
    .options = OPTIONS,
    .open_compiler = open_compiler,
    .close_compiler = close_compiler,
    .compile = compile,
    .open = open_device,
};
