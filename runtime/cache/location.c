/* Where the database and the winner logs live. */
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "runtime/cache/cache.h"

/* Locks cannot be trusted on these. */
static bool on_network_file_system(const char *path) {
  static const unsigned long MAGIC[] = {
      0x6969 /* NFS */,        0xff534d42 /* CIFS */,   0xfe534d42 /* SMB2 */,
      0x0bd00bd0 /* Lustre */, 0x47504653 /* GPFS */,   0x00c36400 /* Ceph */,
      0x5346414f /* AFS */,    0x19830326 /* BeeGFS */, 0xaad7aaea /* PanFS */};
  char nearest[PATH_MAX];
  struct statfs system;
  FORMAT(nearest, "%s", path);
  while (statfs(*nearest ? nearest : "/", &system) != 0) {
    char *slash = strrchr(nearest, '/');
    if (!slash)
      return false;
    *slash = '\0';
  }
  for (int i = 0; i < COUNT_OF(MAGIC); i++)
    if ((uint32_t)system.f_type == MAGIC[i])
      return true;
  return false;
}

/* Absolute, since the application may change its directory later. */
static bool make_absolute(char absolute[PATH_MAX], const char *path) {
  char here[PATH_MAX];
  if (*path && *path != '/' && getcwd(here, sizeof here))
    return format_into(absolute, PATH_MAX, "%s/%s", here, path);
  return format_into(absolute, PATH_MAX, "%s", path);
}

static bool under_home(char path[PATH_MAX], const char *variable, const char *fallback) {
  const char *base = environment(variable), *home = environment("HOME");
  if (base && *base == '/')
    return format_into(path, PATH_MAX, "%s/jit3d/cache.db", base);
  return home && format_into(path, PATH_MAX, "%s/%s/jit3d/cache.db", home, fallback);
}

j3d_status cache_locate(Cache *cache, const j3d_context_options *options) {
  cache->warn = options->warn;
  cache->user = options->user;
  const char *shipped = options->shipped_cache ? options->shipped_cache : environment("JIT3D_SHIPPED_CACHE");
  REQUIRE(make_absolute(cache->shipped, shipped ? shipped : ""), "the shipped cache's path is too long");

  char database[PATH_MAX], beside_log[PATH_MAX];
  const char *chosen = options->cache ? options->cache : environment("JIT3D_CACHE");
  if (chosen && !*chosen)
    return J3D_OK;
  if (chosen) {
    REQUIRE(make_absolute(database, chosen), "the cache's path is too long");
  } else if (!under_home(database, "XDG_CACHE_HOME", ".cache")) {
    set_message("HOME is not set, so nothing will be cached; set JIT3D_CACHE to a file");
    cache_warn(cache);
    return J3D_OK;
  }
  if (chosen || !under_home(beside_log, "XDG_STATE_HOME", ".local/state"))
    FORMAT(beside_log, "%s", database);

  cache->is_default = !chosen;
  char host[HOST_NAME_MAX + 2] = ".";
  gethostname(host + 1, HOST_NAME_MAX);
  const bool forced = environment("JIT3D_CACHE_PER_HOST") && !same(environment("JIT3D_CACHE_PER_HOST"), "0");
  REQUIRE(FORMAT(cache->path, "%s%s", database, forced || on_network_file_system(database) ? host : "") &&
              FORMAT(cache->log_stem, "%s.winners", beside_log) &&
              FORMAT(cache->log, "%s%s.log", cache->log_stem,
                     forced || on_network_file_system(beside_log) ? host : ""),
          "the cache's path is too long");
  return J3D_OK;
}
