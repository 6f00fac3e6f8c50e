#include "runtime/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

void *library_open(const char *path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE); }

void library_preload_siblings(void *symbol_in_library, const char *pattern) {
  Dl_info library;
  char path[PATH_MAX];
  glob_t matches;
  const char *slash = dladdr(symbol_in_library, &library) ? strrchr(library.dli_fname, '/') : NULL;
  if (!slash || !FORMAT(path, "%.*s/%s", (int)(slash - library.dli_fname), library.dli_fname, pattern) ||
      glob(path, 0, NULL, &matches) != 0)
    return;
  for (size_t i = 0; i < matches.gl_pathc; i++)
    library_open(matches.gl_pathv[i]);
  globfree(&matches);
}

j3d_status library_bind(void *library, const char *what, const Symbol *symbols, int count, void *table) {
  for (int i = 0; i < count; i++) {
    void *address = dlsym(library, symbols[i].name);
    if (!address)
      return FAIL(J3D_ERROR_UNAVAILABLE, "%s lacks %s; install a newer one", what, symbols[i].name);
    memcpy((char *)table + symbols[i].offset, &address, sizeof address);
  }
  return J3D_OK;
}
