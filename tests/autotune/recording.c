/* JIT3D_RECORD: what is written, and what the file survives. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "autotune/recording.h"
#include "ops/core/registry.h"
#include "tests/ops/fps/fps_job.h"

static j3d_status record_width(const char *path, int channels, int64_t size) {
  char parameters[LINE_BYTES];
  Problem problem;
  int64_t unused;
  FORMAT(parameters, "dtype=f16 channels=%d", channels);
  TRY(problem_resolve(&(j3d_problem){"bev", parameters, 0}, &problem, &unused));
  return recording_add(path, &problem, size);
}

static size_t count_problems(const char *path) {
  j3d_manifest *manifest;
  const j3d_problem *problems;
  size_t count;
  OK(j3d_manifest_load(path, &manifest));
  OK(j3d_manifest_problems(manifest, &problems, &count));
  j3d_manifest_destroy(manifest);
  return count;
}

static size_t count_entries(const char *path) {
  size_t count = 0;
  for (const char *at = read_whole(path).data; (at = strstr(at, "\n  - {")); at++)
    count++;
  return count;
}

static j3d_status plan_sampling(j3d_sizes sizes, const char *variant) {
  j3d_fps_plan *plan;
  TRY(j3d_fps_plan_create(
      context,
      &(j3d_fps_desc){.size = sizeof(j3d_fps_desc), .dtype = J3D_F32, .points = sizes, .variant = variant},
      &plan));
  j3d_fps_plan_destroy(plan);
  return J3D_OK;
}

Test(recording, holds_each_planned_problem_once_with_its_size) {
  setenv("JIT3D_RECORD", scratch("run.yaml"), 1);
  for (int run = 0; run < 2; run++) {
    j3d_map_plan *map;
    open_machine("sm_90a");
    OK(plan_sampling((j3d_sizes){.max = 1000, .expected = 700}, NULL));
    OK(plan_sampling((j3d_sizes){.max = 900}, NULL));
    OK(plan_sampling((j3d_sizes){.max = 100}, NULL));
    OK(j3d_map_plan_create(
        context, &(j3d_map_desc){.size = sizeof(j3d_map_desc), .dims = 3, .kernel = {3, 3, 3}}, &map));
    j3d_map_plan_destroy(map);
    REFUSED(plan_sampling((j3d_sizes){.max = 5000}, "no such variant"), "none of the variants");
    cr_assert_str_eq(
        strstr(read_whole(scratch("run.yaml")).data, "version"),
        "version: 1\nproblems:\n"
        "  - {operation: fps, dtype: f32, dims: 3, few_samples: 0, size: 700}\n"
        "  - {operation: fps, dtype: f32, dims: 3, few_samples: 0, size: 100}\n"
        "  - {operation: map, kind: submanifold, kernel: 3x3x3, stride: 1x1x1, dilation: 1, inverse: 0, "
        "backward: 0}\n");
    cr_assert_eq(warnings.length, 0, "%s", warnings.data);
  }
}

Test(recording, a_relative_path_outlasts_a_change_of_folder) {
  write_scratch("elsewhere/.keep", "");
  cr_assert_eq(chdir(scratch("")), 0);
  open_machine_with("sm_90a", (j3d_context_options){.record = "run.yaml"});
  cr_assert_eq(chdir("elsewhere"), 0);
  OK(plan_sampling((j3d_sizes){.max = 100}, NULL));
  cr_assert_eq(count_problems(scratch("run.yaml")), 1);
}

Test(recording, run_calls_leave_the_file_alone) {
  open_machine_with("sm_90a", (j3d_context_options){.record = scratch("run.yaml")});
  const FpsJob job = fps_set_up(&(FpsCase){.rows = 100, .samples = 9});
  cr_assert_eq(unlink(scratch("run.yaml")), 0);
  fps_execute(&job);
  fps_expect_right(&job);
  cr_assert_neq(access(scratch("run.yaml"), F_OK), 0);
}

Test(recording, a_fault_or_a_pinned_variant_warns_and_fails_nothing) {
  open_machine_with("sm_90a", (j3d_context_options){.record = scratch("absent/run.yaml")});
  OK(plan_sampling((j3d_sizes){.max = 100}, NULL));
  CONTAINS(text_string(&warnings), "fps dtype=f32 dims=3 few_samples=0 is not recorded: cannot open");
  open_machine_with("sm_90a", (j3d_context_options){.record = scratch("run.yaml")});
  OK(plan_sampling((j3d_sizes){0}, "block THREADS=128 POINTS=2"));
  CONTAINS(text_string(&warnings), "without its pinned variant");
  cr_assert_eq(count_problems(scratch("run.yaml")), 1);
}

static void collect(void *lines, const char *message) { text_printf(lines, "%s\n", message); }

Test(recording, the_log_has_each_choice) {
  static Text lines;
  open_machine_with("sm_90a", (j3d_context_options){.log = collect, .user = &lines, .deterministic = true});
  OK(plan_sampling((j3d_sizes){.max = 1000}, NULL));
  CONTAINS(text_string(&lines), "few_samples=0, sizes 0 to 256: block THREADS=128 POINTS=2 (default)\n");
  CONTAINS(text_string(&lines), "few_samples=0, sizes 257 to 1024: block THREADS=128 POINTS=8 (default)\n");
}

Test(recording, adds_to_a_manifest_that_a_person_wrote) {
#define ENTRY "- {operation: BEV, dtype: half, channels: [8, 16]}"
  static const char *const MANIFESTS[] = {
      "problems:\n" ENTRY "\n",
      "problems:\n      " ENTRY " # and no newline",
      "\xef\xbb\xbfVersion: 1\r\nProblems:\r\n  " ENTRY "\r\n\r\n# the end\r\n",
      "problems:\n  " ENTRY "\n# - {operation: bev, dtype: f16, chan",
  };
  for (int i = 0; i < COUNT_OF(MANIFESTS); i++) {
    const char *path = write_scratch("m.yaml", MANIFESTS[i]);
    OK(record_width(path, 16, 0));
    OK(record_width(path, 8, 200000)); /* in the bucket of the typical size */
    cr_assert_str_eq(read_whole(path).data, MANIFESTS[i]);
    OK(record_width(path, 8, 1000));
    OK(record_width(path, 32, 0));
    cr_assert(starts_with(read_whole(path).data, MANIFESTS[i]));
    cr_assert_eq(count_problems(path), 4, "%s", read_whole(path).data);
  }
}

Test(recording, leaves_every_other_file_as_it_is) {
  static const char *const CASES[][2] = {
      {"print('train')\n", "cannot be read as a manifest"},
      {"# only notes\n", "cannot be read as a manifest"},
      {"model: unet\nproblems:\n  - overfits\n", "model: unknown key"},
      {"SQLite format 3\x01\x02", "cannot be read as a manifest"},
      {"version: 2\nproblems:\n", "version 2 is newer"},
      {"problems: [{operation: fps}]\n", "ends with its problems"},
      {"problems:\n  - operation: fps\nversion: 1\n", "ends with its problems"},
      {"problems:\n  - operation: fps\nanchors:\n  - x\n", "ends with its problems"},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const char *path = write_scratch("other", CASES[i][0]);
    FAILS(record_width(path, 8, 0), J3D_ERROR_CONFIG, CASES[i][1]);
    cr_assert_str_eq(read_whole(path).data, CASES[i][0]);
  }
  cr_assert_eq(mkfifo(scratch("pipe"), 0600), 0);
  FAILS(record_width(scratch("pipe"), 8, 0), J3D_ERROR_IO, "is not a regular file");
  FAILS(record_width(scratch(""), 8, 0), J3D_ERROR_IO, "Is a directory");
}

Test(recording, a_full_disk_costs_only_the_new_entry) {
  const char *path = scratch("run.yaml");
  OK(record_width(path, 8, 0));
  const Text before = read_whole(path);
  struct rlimit limit;
  getrlimit(RLIMIT_FSIZE, &limit);
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){before.length + 20, limit.rlim_max});
  const j3d_status status = record_width(path, 16, 0);
  setrlimit(RLIMIT_FSIZE, &limit);
  FAILS(status, J3D_ERROR_IO, "cannot write");
  cr_assert_str_eq(read_whole(path).data, before.data);
}

Test(recording, gives_up_on_a_lock_that_is_never_released) {
  const char *path = write_scratch("run.yaml", "");
  const int holder = open(path, O_RDONLY);
  cr_assert_eq(flock(holder, LOCK_EX), 0);
  FAILS(record_width(path, 8, 0), J3D_ERROR_IO, "locked");
  close(holder);
  OK(record_width(path, 8, 0));
}

/* The limit on a file's size kills the writer after exactly that many bytes. */
Test(recording, a_kill_after_any_byte_leaves_a_manifest) {
  const char *path = scratch("run.yaml");
  OK(record_width(path, 8, 0));
  const Text before = read_whole(path);
  OK(record_width(path, 16, 0));
  const size_t whole = read_whole(path).length;
  for (size_t length = before.length; length < whole; length++) {
    write_bytes(path, before.data, before.length);
    const pid_t child = fork();
    if (!child) {
      signal(SIGXFSZ, SIG_DFL);
      setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
      setrlimit(RLIMIT_FSIZE, &(struct rlimit){length, length});
      _exit(record_width(path, 16, 0));
    }
    int ending;
    cr_assert(waitpid(child, &ending, 0) == child && WIFSIGNALED(ending));
    cr_assert_eq(read_whole(path).length, length);
    cr_assert_eq(count_problems(path), 1);
    OK(record_width(path, 16, 0));
    cr_assert_eq(count_problems(path), 2);
  }
}

enum { WIDTHS = 24 };

static void *record_all_widths(void *path) {
  for (int channels = 1; channels <= WIDTHS; channels++)
    if (record_width(path, channels, 1000) != J3D_OK)
      _exit(1);
  return NULL;
}

Test(recording, processes_and_threads_share_one_file) {
  enum { RANKS = 6 };
  char *path = (char *)scratch("run.yaml");
  pid_t ranks[RANKS];
  for (int i = 0; i < RANKS; i++)
    if (!(ranks[i] = fork())) {
      pthread_t other;
      const bool started = pthread_create(&other, NULL, record_all_widths, path) == 0;
      record_all_widths(path);
      _exit(started ? pthread_join(other, NULL) : 1);
    }
  for (int i = 0, ending; i < RANKS; i++)
    cr_assert(waitpid(ranks[i], &ending, 0) == ranks[i] && ending == 0);
  cr_assert(count_problems(path) == WIDTHS && count_entries(path) == WIDTHS, "%s", read_whole(path).data);
}
