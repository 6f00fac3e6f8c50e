#include "runtime/hip/hiprtc.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/gpu/rtc.h"
#include "runtime/hip/runtime.h"
#include "runtime/library.h"

enum { FIRST_WITH_COMGR_3 = 604 };

struct Compiler {
  CompilerInfo info;
  RtcCalls rtc;
  ComgrCalls comgr;
};

/* Native float atomics need coarse-grained memory, which is what hipMalloc gives. */
const char *const HIPRTC_OPTIONS[] = {"-std=c++17", "-O3", "-fno-strict-aliasing", "-munsafe-fp-atomics",
                                      NULL};

/* hiprtcVersion gives the same answer for different releases; the library's real file name does not. torch's
 * copy has no number in its name, but comes with its runtime. */
static void identify(void *library, int driver_version, CompilerInfo *info) {
  char path[PATH_MAX], version[2 * WORD_BYTES], *rest;
  const char *suffix = realpath(library_path(library), path) ? strstr(basename(path), ".so.") : NULL;
  if (suffix)
    FORMAT(version, "%s", suffix + strlen(".so."));
  else
    FORMAT(version, "%d.%d", driver_version / 1000, driver_version % 1000 / 10);
  FORMAT(info->name, "hipRTC %s", version);
  const long major = strtol(version, &rest, 10), minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
  info->version = (int)(major * 100 + minor);
  info->least_driver = (int)major * 1000; /* only a major release breaks the runtime's interface */
}

static j3d_status bind(Compiler *compiler, int driver_version) {
  const char *chosen = environment("JIT3D_HIPRTC");
  void *library = chosen ? library_open(chosen) : rocm_library("libhiprtc.so");
  if (!library)
    return FAIL(J3D_ERROR_UNAVAILABLE,
                "cannot load hipRTC (%s); install ROCm 6 or later, or set JIT3D_HIPRTC to its libhiprtc.so",
                dlerror());
  TRY(library_bind_all(library, "hipRTC", (const char *const[]){RTC_CALLS(HIP_SYMBOL) NULL}, &compiler->rtc));
  CompilerInfo *info = &compiler->info;
  identify(library, driver_version, info);
  if (driver_version && driver_version < info->least_driver)
    return FAIL(J3D_ERROR_UNAVAILABLE,
                "%s is newer than this ROCm %d runtime; set JIT3D_HIPRTC to the runtime's own", info->name,
                driver_version / 1000);
  const char *soname = info->version >= FIRST_WITH_COMGR_3 ? "libamd_comgr.so.3" : "libamd_comgr.so.2";
  void *comgr = library_open_siblings(library, soname);
  if (!comgr)
    comgr = library_open_siblings(library, "libamd_comgr.so*");
  if (!comgr)
    comgr = library_open(soname);
  if (!comgr)
    return FAIL(J3D_ERROR_UNAVAILABLE, "hipRTC needs %s; install it beside libhiprtc", soname);
  return library_bind_all(comgr, "libamd_comgr", (const char *const[]){COMGR_CALLS(SYMBOL) NULL},
                          &compiler->comgr);
}

j3d_status hiprtc_open(int driver_version, Compiler **compiler) {
  return rtc_open(sizeof(Compiler), bind, driver_version, compiler);
}

/* hipRTC crashes on a target that it does not know, so ask first. */
static bool knows_target(const ComgrCalls *comgr, const char *target) {
  char ending[2 * WORD_BYTES];
  size_t count = 0;
  FORMAT(ending, "--%s", target);
  comgr->amd_comgr_get_isa_count(&count);
  for (size_t i = 0; i < count; i++) {
    const char *isa; /* such as amdgcn-amd-amdhsa--gfx942 */
    if (comgr->amd_comgr_get_isa_name(i, &isa) == 0 && ends_with(isa, ending))
      return true;
  }
  return false;
}

/* With no features named after the target, the code runs whether sramecc and xnack are on or off. */
j3d_status hiprtc_compile(Compiler *compiler, const Target *target, const Source *source, Text *binary) {
  if (!knows_target(&compiler->comgr, target->name))
    return FAIL(J3D_ERROR_UNAVAILABLE, "%s cannot compile for %s; set JIT3D_HIPRTC to one that can",
                compiler->info.name, target->name);
  char arch[2 * WORD_BYTES];
  FORMAT(arch, "--offload-arch=%s", target->name);
  const char *const more[] = {arch, target->wave == 64 ? "-mwavefrontsize64" : NULL, NULL};
  return rtc_compile(&compiler->rtc, source, HIPRTC_OPTIONS, more, binary);
}
