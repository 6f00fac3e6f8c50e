/* In format 1, a line is "CHECKSUM SETTING KEY KIND RUN_US PREPARE_US AGAINST_US VARIANT<tab>REASON". Any
 * other is skipped, so a later format can share the file by using kinds of its own. */
#include "cli/tune/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "formats/io/file.h"

enum { CHECKSUM_BYTES = 16 + 1, LINE_BYTES = 1024, MAX_ENTRIES = 1 << 18 };

static const char *const KINDS[] = {"timed ", "rejected ", "overdue ", "finished "};

static bool take_hash(char **at, uint64_t *hash) {
  const char *start = *at;
  *hash = strtoull(start, at, 16);
  return *at == start + 16 && *(*at)++ == ' ';
}

static bool take_kind(char **at, EntryKind *kind) {
  for (*kind = 0; *kind < COUNT_OF(KINDS); ++*kind)
    if (strncmp(*at, KINDS[*kind], strlen(KINDS[*kind])) == 0) {
      *at += strlen(KINDS[*kind]);
      return true;
    }
  return false;
}

static bool take_time(char **at, double *us) {
  *us = strtod(*at, at);
  return isfinite(*us) && *us >= 0 && *(*at)++ == ' ';
}

static bool parse_line(char *at, uint64_t *setting, Entry *entry) {
  uint64_t checksum;
  if (!take_hash(&at, &checksum) || checksum != hash_text(0, at) || !take_hash(&at, setting) ||
      !take_hash(&at, &entry->key) || !take_kind(&at, &entry->kind) ||
      !take_time(&at, &entry->timing.run_us) || !take_time(&at, &entry->timing.prepare_us) ||
      !take_time(&at, &entry->against_us))
    return false;
  snprintf(entry->variant, sizeof entry->variant, "%.*s", (int)strcspn(at, "\t"), at);
  return true;
}

bool journal_read(Journal *journal, FILE *from) {
  char line[LINE_BYTES];
  while (journal->count < MAX_ENTRIES && fgets(line, sizeof line, from)) {
    uint64_t setting;
    Entry entry;
    if (!parse_line(line, &setting, &entry))
      continue;
    journal->is_latest = setting == journal->setting;
    if (!journal->is_latest)
      continue;
    Entry *entries = realloc(journal->entries, (journal->count + 1) * sizeof entry);
    if (!entries)
      return FAILED("out of memory");
    journal->entries = entries;
    entries[journal->count++] = entry;
  }
  return true;
}

int cache_stem_length(const char *cache) {
  const char *tag = strrchr(cache, '@');
  return (int)(tag && !strchr(tag, '/') && has_extension(tag, ".db") ? (size_t)(tag - cache) : strlen(cache));
}

/* The name has no host in it, or a job that a scheduler moves to another node would start again. */
bool journal_open(Journal *journal, const j3d_context_info *info, const j3d_problem *problem,
                  uint64_t setting) {
  *journal = (Journal){.setting = setting};
  const char *const parts[] = {info->backend, info->target, info->device, problem->parameters};
  uint64_t name = j3d_bucket_size(problem->size);
  for (int i = 0; i < COUNT_OF(parts); i++)
    name = hash_text(name, parts[i]);
  if (!*info->cache)
    return true;
  if (asprintf(&journal->path, "%.*s.tuning/%s-%016" PRIx64, cache_stem_length(info->cache), info->cache,
               problem->operation, name) < 0) {
    journal->path = NULL;
    return FAILED("out of memory");
  }
  FILE *file = fopen(journal->path, "re");
  if (!file)
    return true;
  const bool fine = journal_read(journal, file);
  fclose(file);
  return fine;
}

void journal_close(Journal *journal) {
  free(journal->path);
  free(journal->entries);
  *journal = (Journal){0};
}

void journal_clear(Journal *journal) {
  if (journal->path)
    unlink(journal->path);
  journal->count = 0;
}

const Entry *journal_find(const Journal *journal, uint64_t key) {
  for (int i = journal->count - 1; i >= 0; i--)
    if (journal->entries[i].key == key && journal->entries[i].kind != ENTRY_FINISHED)
      return &journal->entries[i];
  return NULL;
}

/* First ends a line that a crash tore, so that it does not spoil this one. */
static bool append_line(const char *path, const char *line) {
  char folder[PATH_MAX], last = '\n';
  snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') - path), path);
  mkdir(folder, 0700);
  const int file = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0)
    return false;
  const bool is_torn = pread(file, &last, 1, lseek(file, 0, SEEK_END) - 1) == 1 && last != '\n';
  const bool written = dprintf(file, "%s%s", is_torn ? "\n" : "", line) > 0;
  return close(file) == 0 && written;
}

void journal_append(const Journal *journal, const Entry *entry, const char *reason) {
  static bool has_warned;
  char rest[LINE_BYTES - CHECKSUM_BYTES], line[LINE_BYTES];
  snprintf(rest, sizeof rest, "%016" PRIx64 " %016" PRIx64 " %s%.9g %.9g %.9g %s\t%.*s\n", journal->setting,
           entry->key, KINDS[entry->kind], entry->timing.run_us, entry->timing.prepare_us, entry->against_us,
           entry->variant, (int)fmin((double)strcspn(reason, "\n"), LINE_BYTES / 2.0), reason);
  snprintf(line, sizeof line, "%016" PRIx64 " %s", hash_text(0, rest), rest);
  if (!journal->path || append_line(journal->path, line) || has_warned)
    return;
  has_warned = true;
  note("warning: cannot write %s (%s), so a search that is cut short will start again", journal->path,
       strerror(errno));
}
