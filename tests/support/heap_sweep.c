#include "tests/support/heap_sweep.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

#include "runtime/cache/location.h"
#include "runtime/context.h"
#include "tests/support/standins.h"

enum { SAMPLES = 4, MAX_FILES = 16, MAX_DESCRIPTORS = 64 };

static const char *const USER_NAMES[] = {"jit3d", "SQLite", "libyaml"};

/* Text that needs no heap. */
typedef struct {
  char text[1 << 14];
} Lines;

typedef struct {
  Lines winners, binaries, recording;
} Kept;

typedef struct {
  HeapJob job;
  const char *folder;
  int file_count;
  struct {
    const char *path;
    Text content;
  } files[MAX_FILES];
  Lines usual_answer;
  Kept before, after;
  int runs, runs_hit;
} Sweep;

static Lines answered, warned;
static HeapFault failing;

static void add_list(Lines *lines, const char *format, va_list arguments) {
  const size_t used = strlen(lines->text), room = sizeof lines->text - used;
  if ((size_t)vsnprintf(lines->text + used, room, format, arguments) >= room)
    abort();
}

PRINTF_LIKE(2) static void add(Lines *lines, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add_list(lines, format, arguments);
  va_end(arguments);
}

void answer(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  add_list(&answered, format, arguments);
  va_end(arguments);
}

static void note_warning(void *lines, const char *message) { add(lines, "%s\n", message); }

#define EXPECT(condition, ...)                                                                               \
  do {                                                                                                       \
    if (!(condition))                                                                                        \
      report(#condition, __VA_ARGS__);                                                                       \
  } while (0)

static void report(const char *condition, const char *detail) {
  heap_stop();
  cr_assert_fail("allocation %d of %s%s: expected %s\n%s\nwarnings: %s", failing.number,
                 USER_NAMES[failing.user], failing.lasts ? " and all later" : "", condition, detail,
                 warned.text);
}

/* ---- The test's folder ---- */

static bool next_file(const Sweep *sweep, DIR *listing, char path[PATH_MAX]) {
  for (const struct dirent *entry; (entry = readdir(listing));)
    if (*entry->d_name != '.')
      return format_into(path, PATH_MAX, "%s%s", sweep->folder, entry->d_name);
  closedir(listing);
  return false;
}

static void save_files(Sweep *sweep) {
  char path[PATH_MAX];
  for (DIR *listing = opendir(sweep->folder); next_file(sweep, listing, path); sweep->file_count++) {
    cr_assert_lt(sweep->file_count, MAX_FILES);
    sweep->files[sweep->file_count].path = text_of("%s", path);
    sweep->files[sweep->file_count].content = read_whole(path);
  }
}

static void restore_files(const Sweep *sweep) {
  char path[PATH_MAX];
  for (DIR *listing = opendir(sweep->folder); next_file(sweep, listing, path);) {
    EXPECT(!strstr(path, ".damaged"), path);
    unlink(path);
  }
  for (int i = 0; i < sweep->file_count; i++)
    write_bytes(sweep->files[i].path, sweep->files[i].content.data, sweep->files[i].content.length);
}

static j3d_status list_binary(void *lines, const j3d_binary_entry *entry) {
  add(lines, "%s %s %" PRId64 " %d\n", entry->key, entry->compiler, entry->bytes, entry->intact);
  return J3D_OK;
}

static void read_kept(Kept *kept) {
  Winners winners = {0};
  Text recording = {0};
  *kept->winners.text = *kept->binaries.text = *kept->recording.text = '\0';
  EXPECT(cache_own_winners(&context->cache, &winners) == J3D_OK, j3d_last_error());
  for (int i = 0; i < winners.count; i++) {
    const Winner *winner = &winners.items[i];
    add(&kept->winners, "%s %s %s %d %d %s %s\n", winner->device, winner->operation, winner->problem,
        (int)winner->bucket, (int)winner->provisional, winner->variant, winner->fingerprint.hex);
  }
  EXPECT(j3d_cache_binaries(context, list_binary, &kept->binaries) == J3D_OK, j3d_last_error());
  if (!is_absent(context->record))
    EXPECT(text_read_file(&recording, context->record, sizeof(Lines)) == J3D_OK, j3d_last_error());
  add(&kept->recording, "%s", text_string(&recording));
  text_free(&recording);
  winners_free(&winners);
}

static bool has_line(const Lines *lines, const char *line) {
  return memmem(lines->text, strlen(lines->text), line, strcspn(line, "\n") + 1);
}

/* A warning may stand for a new binary that was not stored. */
static void expect_usual_files(const Sweep *sweep) {
  const Kept *usual = &sweep->after;
  Kept kept;
  read_kept(&kept);
  EXPECT(same(kept.winners.text, usual->winners.text), kept.winners.text);
  EXPECT(same(kept.recording.text, usual->recording.text), kept.recording.text);
  for (const char *line = kept.binaries.text; *line; line = strchr(line, '\n') + 1)
    EXPECT(has_line(&usual->binaries, line), line);
  for (const char *line = usual->binaries.text; *line; line = strchr(line, '\n') + 1)
    EXPECT(has_line(&kept.binaries, line) || (*warned.text && !has_line(&sweep->before.binaries, line)),
           line);
}

/* ---- Runs ---- */

static int open_descriptors(void) {
  int count = 0;
  for (int file = 0; file < MAX_DESCRIPTORS; file++)
    count += fcntl(file, F_GETFD) >= 0;
  return count;
}

static j3d_status open_and_run(const HeapJob *job) {
  *answered.text = '\0';
  set_message("%s", "");
  if (!context)
    TRY(j3d_context_open(&job->options, &context));
  return job->run(job->subject);
}

static void expect_usual_answer(const Sweep *sweep) {
  EXPECT(same(answered.text, sweep->usual_answer.text), answered.text);
}

static void run_with_fault(Sweep *sweep, HeapFault fault) {
  const int descriptors = open_descriptors();
  failing = fault;
  *warned.text = '\0';
  heap_start(fault);
  const j3d_status status = open_and_run(&sweep->job);
  heap.fault = (HeapFault){0};
  sweep->runs++;
  sweep->runs_hit += heap.failures > 0;
  EXPECT(status == J3D_OK || (status == J3D_ERROR_MEMORY && strstr(j3d_last_error(), "memory")),
         j3d_last_error());
  EXPECT(!*warned.text || strstr(warned.text, "memory"), "");
  EXPECT(!strstr(warned.text, "damaged"), "");
  if (status == J3D_OK && !strstr(warned.text, "left untuned"))
    expect_usual_answer(sweep);
  if (status == J3D_OK && !*warned.text)
    expect_usual_files(sweep);

  EXPECT(open_and_run(&sweep->job) == J3D_OK, j3d_last_error());
  expect_usual_answer(sweep);
  expect_usual_files(sweep);
  close_machine();
  heap_stop();
  EXPECT(heap.blocks == 0, text_of("%d blocks", heap.blocks));
  EXPECT(open_descriptors() == descriptors, "");
  restore_files(sweep);
}

static j3d_status ignore(void *user, const char *name) {
  (void)user, (void)name;
  return J3D_OK;
}

static void run_undisturbed(Sweep *sweep) {
  OK(j3d_ops(ignore, NULL)); /* which reads the declarations, as only the first run would */
  OK(j3d_context_open(&sweep->job.options, &context));
  read_kept(&sweep->before);
  close_machine();
  restore_files(sweep);
  heap_start((HeapFault){0});
  const j3d_status status = open_and_run(&sweep->job);
  heap_stop();
  OK(status);
  sweep->usual_answer = answered;
  read_kept(&sweep->after);
  close_machine();
  restore_files(sweep);
  cr_assert(!*warned.text, "%s", warned.text);
}

void fail_each_allocation(HeapJob job) {
  const bool is_thorough = environment("JIT3D_TEST_EVERY_ALLOCATION");
  job.options.size = sizeof job.options;
  job.options.cache = job.has_no_cache ? "" : scratch("cache.db");
  job.options.tune = job.options.tune ? job.options.tune : J3D_TUNE_OFF;
  job.options.warn = note_warning;
  job.options.user = &warned;
  Sweep *sweep = keep(calloc(1, sizeof *sweep));
  sweep->job = job;
  sweep->folder = scratch("");
  *warned.text = '\0';
  close_machine();
  save_files(sweep);
  run_undisturbed(sweep);

  const int counts[] = {heap.requests[BY_JIT3D], heap.requests[BY_SQLITE], heap.requests[BY_YAML]};
  if (is_thorough)
    fprintf(stderr, "%s: %d allocations of jit3d, %d of SQLite, %d of libyaml\n",
            criterion_current_test->name, counts[BY_JIT3D], counts[BY_SQLITE], counts[BY_YAML]);
  for (HeapUser user = BY_JIT3D; user < HEAP_USERS; user++)
    for (int number = 1; number <= counts[user]; number++) {
      const bool is_sample = is_thorough || number % (counts[user] / SAMPLES + 1) == 0;
      if (is_sample || user == BY_JIT3D || job.in_full[user])
        run_with_fault(sweep, (HeapFault){user, number, false});
      if (is_sample)
        run_with_fault(sweep, (HeapFault){user, number, true});
    }
  /* Where threads compile, the number of allocations varies a little. */
  cr_assert_gt(4 * sweep->runs_hit, 3 * sweep->runs);
  expect_standin_clean();
}
