#include "cli/library_files.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/tune/journal.h"
#include "formats/io/outputs.h"

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value ? value : "";
}

/* `stem` followed by each of the shell's patterns, which have spaces between. One with no wildcard need not
 * exist. */
static bool spare_matches(const char *stem, const char *patterns, const char *role) {
  char escaped[2 * PATH_MAX], path[3 * PATH_MAX], *end = escaped;
  for (const char *at = stem; *at && at < stem + PATH_MAX - 1; *end++ = *at++)
    if (strchr("*?[\\", *at))
      *end++ = '\\';
  *end = '\0';
  bool fine = true;
  for (const char *pattern = patterns; *stem && fine && *pattern; pattern += strspn(pattern, " ")) {
    const int length = (int)strcspn(pattern, " ");
    glob_t matches = {0};
    snprintf(path, sizeof path, "%s%.*s", escaped, length, pattern);
    glob(path, GLOB_NOSORT, NULL, &matches);
    snprintf(path, sizeof path, "%s%.*s", stem, length, pattern);
    fine = outputs_spare_path(path, role);
    for (size_t i = 0; fine && i < matches.gl_pathc; i++)
      fine = outputs_spare_path(matches.gl_pathv[i], role);
    globfree(&matches);
    pattern += length;
  }
  return fine;
}

static bool spare_database(const char *path, const char *role) {
  return outputs_spare_path(path, role) && spare_matches(path, "-journal -wal -shm .claims @*.db", role);
}

static bool spare_logs(const char *stem) {
  return spare_matches(stem, ".winners.log @*.winners.log", "the winner log");
}

/* docs/cache.md has the names. */
static bool spare_cache(const char *database) {
  char stem[PATH_MAX], default_stem[PATH_MAX];
  const char *state = variable("XDG_STATE_HOME");
  snprintf(stem, sizeof stem, "%.*s", cache_stem_length(database), database);
  snprintf(default_stem, sizeof default_stem, "%s%s/jit3d/cache.db", *state == '/' ? state : variable("HOME"),
           *state == '/' ? "" : "/.local/state");
  return spare_database(database, "the database") && spare_database(stem, "the database") &&
         spare_logs(stem) && spare_logs(default_stem) &&
         spare_matches(stem, ".tuning/*", "the tuning journal");
}

static bool spare_plugins(const char *list) {
  bool fine = true;
  while (fine && *(list += strspn(list, ":"))) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)strcspn(list, ":"), list);
    fine = outputs_spare_path(path, "the plugin");
    list += strcspn(list, ":");
  }
  return fine;
}

/* winners.yaml is not among them: `cache export` is how it is made. */
bool library_files_are_spared(const Session *session) {
  return spare_cache(session->info.cache) &&
         spare_database(variable("JIT3D_SHIPPED_CACHE"), "the shipped database") &&
         outputs_spare_path(variable("JIT3D_RECORD"), "the recorded manifest") &&
         spare_plugins(variable("JIT3D_PLUGINS")) &&
         spare_matches(variable("JIT3D_CONFIG_DIR"), "/targets.yaml /spaces/*.yaml /ops/*.yaml",
                       "the configuration") &&
         spare_matches(variable("JIT3D_TEMPLATE_DIR"), "/*/*.cu /*/*.cuh /*/*.h /*/*/*.cuh", "the template");
}
