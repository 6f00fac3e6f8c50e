#include "runtime/cache/location.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum { LOCK_PATIENCE_MS = 10000, CLAIM_PATIENCE_MS = 20000 };

static const char DATABASE_ENDING[] = ".db", LOG_ENDING[] = ".winners.log";

/* The file's folder, or the nearest one above that exists. */
static void nearest_folder(const char *path, char folder[PATH_MAX]) {
  format_into(folder, PATH_MAX, "%s", path);
  for (char *slash; (slash = strrchr(folder, '/'));) {
    slash[slash == folder] = '\0';
    if (slash == folder || access(folder, F_OK) == 0)
      return;
  }
}

/* Locks cannot be trusted on these. */
static bool on_network_file_system(const char *path) {
  static const unsigned long MAGIC[] = {
      0x6969 /* NFS */,        0xff534d42 /* CIFS */,   0xfe534d42 /* SMB2 */,
      0x0bd00bd0 /* Lustre */, 0x47504653 /* GPFS */,   0x00c36400 /* Ceph */,
      0x5346414f /* AFS */,    0x19830326 /* BeeGFS */, 0xaad7aaea /* PanFS */};
  char folder[PATH_MAX];
  struct statfs system;
  nearest_folder(path, folder);
  if (statfs(folder, &system) != 0)
    return false;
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

/* "@HOST" if each host has its own file at this stem, or else "". */
static j3d_status host_tag(const char *stem, char tag[LINE_BYTES]) {
  const char *wish = environment("JIT3D_CACHE_PER_HOST");
  char host[HOST_NAME_MAX + 1] = "";
  *tag = '\0';
  const bool forced = wish && !same(wish, "0");
  if (!forced && !on_network_file_system(stem))
    return J3D_OK;
  if (forced && !same(wish, "1"))
    REQUIRE(FORMAT(host, "%s", wish) && !strchr(host, '/'),
            "JIT3D_CACHE_PER_HOST is '%s'; expected 0, 1 or a name for this host", wish);
  else
    gethostname(host, HOST_NAME_MAX);
  format_into(tag, LINE_BYTES, "@%s", host);
  return J3D_OK;
}

static j3d_status name_own_files(Cache *cache) {
  char tag[LINE_BYTES], log_tag[LINE_BYTES];
  TRY(host_tag(cache->stem, tag));
  TRY(host_tag(cache->log_stem, log_tag));
  REQUIRE(FORMAT(cache->path, "%s%s%s", cache->stem, tag, *tag ? DATABASE_ENDING : "") &&
              FORMAT(cache->log, "%s%s%s", cache->log_stem, log_tag, LOG_ENDING),
          "the cache's path is too long");
  return J3D_OK;
}

j3d_status cache_locate(Cache *cache, const j3d_context_options *options) {
  cache->warn = options->warn;
  cache->user = options->user;
  cache->lock_patience_ms = LOCK_PATIENCE_MS;
  cache->claim_patience_ms = CLAIM_PATIENCE_MS;
  const char *shipped = options->shipped_cache ? options->shipped_cache : environment("JIT3D_SHIPPED_CACHE");
  REQUIRE(make_absolute(cache->shipped, shipped ? shipped : ""), "the shipped cache's path is too long");

  const char *chosen = options->cache ? options->cache : environment("JIT3D_CACHE");
  if (chosen && !*chosen)
    return J3D_OK;
  if (chosen) {
    REQUIRE(make_absolute(cache->stem, chosen), "the cache's path is too long");
  } else if (!under_home(cache->stem, "XDG_CACHE_HOME", ".cache")) {
    *cache->stem = '\0';
    set_message("HOME is not set, so nothing will be cached; set JIT3D_CACHE to a file");
    cache_warn(cache);
    return J3D_OK;
  }
  if (chosen || !under_home(cache->log_stem, "XDG_STATE_HOME", ".local/state"))
    FORMAT(cache->log_stem, "%s", cache->stem);
  cache->is_default = !chosen;
  return name_own_files(cache);
}

/* In a folder such as /tmp, anyone could put a file of code beside the cache. */
static bool is_trusted(const char *path, const char *folder) {
  struct stat file, around;
  return lstat(path, &file) == 0 && stat(folder, &around) == 0 &&
         (!(around.st_mode & S_IWOTH) || file.st_uid == geteuid() || file.st_uid == around.st_uid);
}

static void add_path(Paths *paths, const char *path) { text_append(paths, path, strlen(path) + 1); }

/* Adds STEM`plain_ending` and each STEM@HOST`ending`, but for `own`. */
static void add_hosts(Paths *paths, const char *stem, const char *plain_ending, const char *ending,
                      const char *own) {
  const char *slash = strrchr(stem, '/');
  char folder[PATH_MAX], path[PATH_MAX];
  if (!slash)
    return;
  FORMAT(folder, "%.*s", (int)(slash + 1 - stem), stem);
  if (FORMAT(path, "%s%s", stem, plain_ending) && !same(path, own) && is_trusted(path, folder))
    add_path(paths, path);
  DIR *listing = opendir(folder);
  if (!listing) {
    paths->failed |= errno == ENOMEM;
    return;
  }
  for (const struct dirent *entry; (entry = readdir(listing));)
    if (starts_with(entry->d_name, slash + 1) && entry->d_name[strlen(slash + 1)] == '@' &&
        ends_with(entry->d_name, ending) && FORMAT(path, "%s%s", folder, entry->d_name) && !same(path, own) &&
        is_trusted(path, folder))
      add_path(paths, path);
  closedir(listing);
}

Paths other_databases(const Cache *cache) {
  Paths paths = {0};
  add_hosts(&paths, cache->stem, "", DATABASE_ENDING, cache->path);
  return paths;
}

Paths other_logs(const Cache *cache) {
  Paths paths = {0};
  add_hosts(&paths, cache->log_stem, LOG_ENDING, LOG_ENDING, cache->log);
  return paths;
}

Paths shipped_databases(const Cache *cache) {
  Paths paths = {0};
  add_hosts(&paths, cache->shipped, "", DATABASE_ENDING, cache->shipped);
  if (*cache->shipped && (!paths.length || !is_absent(cache->shipped)))
    add_path(&paths, cache->shipped);
  return paths;
}

j3d_status cache_require_files(const Cache *cache) {
  Paths databases = other_databases(cache), logs = other_logs(cache);
  const bool found = !is_absent(cache->path) || !is_absent(cache->log) || databases.length || logs.length;
  const j3d_status status = text_status(logs.failed ? &logs : &databases);
  text_free(&databases);
  text_free(&logs);
  return found || status != J3D_OK ? status : FAIL(J3D_ERROR_IO, "there is no cache at '%s'", cache->stem);
}

bool has_log(const Cache *cache, const char *database) {
  const char *tag = database + strlen(cache->stem);
  const int length = *tag ? (int)(strlen(tag) - strlen(DATABASE_ENDING)) : 0;
  char log[PATH_MAX];
  return FORMAT(log, "%s%.*s%s", cache->log_stem, length, tag, LOG_ENDING) && access(log, R_OK) == 0;
}

bool is_absent(const char *path) { return access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR); }

bool can_write(const char *path) {
  char folder[PATH_MAX];
  nearest_folder(path, folder);
  return *path && access(folder, W_OK) == 0 && (access(path, W_OK) == 0 || errno == ENOENT);
}

int open_private(const char *path, int flags) {
  const int file = open(path, flags | O_CREAT | O_CLOEXEC, 0600);
  if (file >= 0 || errno != ENOENT)
    return file;
  char folder[PATH_MAX];
  for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
    if (FORMAT(folder, "%.*s", (int)(slash - path), path))
      mkdir(folder, 0700);
  return open(path, flags | O_CREAT | O_CLOEXEC, 0600);
}

bool set_aside(const char *path, char kept[PATH_MAX]) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return format_into(kept, PATH_MAX, "%s.damaged-%lld.%09ld", path, (long long)now.tv_sec, now.tv_nsec) &&
         rename(path, kept) == 0;
}
