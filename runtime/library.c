#include "runtime/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <string.h>

#include "base/text.h"

void *library_open(const char *path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE); }

typedef struct {
  const char *name;
  char path[PATH_MAX];
} Search;

static int stop_at_match(struct dl_phdr_info *loaded, size_t size, void *state) {
  (void)size;
  Search *search = state;
  return starts_with(basename(loaded->dlpi_name), search->name) &&
         FORMAT(search->path, "%s", loaded->dlpi_name);
}

void *library_loaded(const char *name) {
  Search search = {.name = name};
  return dl_iterate_phdr(stop_at_match, &search) ? library_open(search.path) : NULL;
}

const char *library_path(void *library) {
  struct link_map *map;
  return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

void *library_open_siblings(void *library, const char *pattern) {
  const char *own = library_path(library);
  char path[PATH_MAX];
  glob_t matches;
  if (!FORMAT(path, "%.*s%s", (int)(basename(own) - own), own, pattern) || !strchr(path, '/') ||
      glob(path, 0, NULL, &matches) != 0)
    return NULL;
  void *sibling = NULL;
  for (size_t i = 0; i < matches.gl_pathc; i++)
    sibling = library_open(matches.gl_pathv[i]);
  globfree(&matches);
  return sibling;
}

j3d_status library_bind_all(void *library, const char *what, const char *const *symbols, void *table) {
  for (size_t i = 0; symbols[i]; i++) {
    void *address = dlsym(library, symbols[i]);
    if (!address)
      return FAIL(J3D_ERROR_UNAVAILABLE, "%s lacks %s; install a newer one", what, symbols[i]);
    memcpy((char *)table + i * sizeof address, &address, sizeof address);
  }
  return J3D_OK;
}
