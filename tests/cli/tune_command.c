/* jit3d tune and warm as commands: budgets, interruptions, resuming, failures and shards. */
#include <signal.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "tests/support/planted.h"

#define HERE " m.yaml --cache cache.db --backend host --target sm_80"

static Run ends_with_code(int exit_code, Run run) {
  cr_assert_eq(run.exit_code, exit_code, "%d: %s%s", run.exit_code, run.out, run.err);
  return run;
}

static int occurrences(const char *text, const char *fragment) {
  int count = 0;
  for (const char *at = text; (at = strstr(at, fragment)); at++)
    count++;
  return count;
}

/* It applies to three dimensions alone, so that any other problem fails at once. */
static void use_blocks(const char *threads, const char *rest) {
  plant("0");
  overlay("spaces/fps.yaml",
          text_of("defaults: [{use: block THREADS=128 POINTS=4, when: dims == 3}]\n"
                  "variants:\n  block: {template: fps/block, space: {THREADS: [%s], POINTS: [4]}}\n%s",
                  threads, rest));
}

/* Signals a search once it has timed all but the candidate that hangs. */
static Run signal_search(int number) {
  return shell("env --default-signal jit3d tune" HERE " --force --verbose --deadline 300 2>log & pid=$!; "
               "until grep -qs 'us  block THREADS=64' log || ! kill -0 $pid; do sleep 0.05; done; "
               "kill -%d $pid; wait $pid; code=$?; cat log >&2; rm log; exit $code",
               number);
}

Test(tune_command, an_interrupted_search_keeps_its_best_and_resumes) {
  use_blocks("64, 128", "  hasty: {template: planted/hasty, space: {FLAW: [3]}}\nshortlist: [{use: block "
                        "THREADS=64 POINTS=4}]\n");
  const Run first = ends_with_code(128 + SIGINT, signal_search(SIGINT));
  CONTAINS(first.out, "default us  winner us");
  CONTAINS(first.out, "2/3        0  provisional  fps");
  CONTAINS(first.err, "interrupted: 1 of 1 problems are unfinished");
  CONTAINS(first.err, "0/3 candidates, problem 1/1: fps");
  CONTAINS(shell("jit3d cache list --cache cache.db").out, "provisional");
  CONTAINS(ends_with_code(128 + SIGTERM, signal_search(SIGTERM)).out, "provisional");
  cr_assert_str_empty(ends_with_code(128 + SIGKILL, signal_search(SIGKILL)).out);

  const double start_us = now_us();
  const Run resumed =
      ends_with_code(0, shell("jit3d tune" HERE " --verbose --json --deadline 300 --budget 3"));
  cr_assert_lt(now_us() - start_us, 6e6, "the budget does not wait for a hanging candidate");
  CONTAINS(resumed.out, "\"timed\": 2, \"rejected\": 0, \"resumed\": 2");
  CONTAINS(resumed.err, "the budget is spent");
  cr_assert_eq(occurrences(resumed.err, " us  "), 0, "%s", resumed.err);

  const Run on_terminal = shell("script -qec 'jit3d tune" HERE " --budget 2' /dev/null </dev/null");
  CONTAINS(on_terminal.out, "] 2/3 candidates, problem 1/1, 0:0");
}

/* Leaves the journal as a crash just before the end would. */
static Run resume_finished(const char *flags) {
  return ends_with_code(
      0, shell("sed -i '/ finished /d' cache.db.tuning/* && jit3d tune" HERE " --json %s", flags));
}

Test(tune_command, failing_candidates_are_skipped_and_never_met_again) {
  plant("2, 3, 4");
  const Run run = ends_with_code(0, shell("jit3d tune" HERE));
  CONTAINS(run.err, "rejected hasty FLAW=0: indices[0][1] is 1");
  CONTAINS(run.err, "rejected hasty FLAW=2: its worker process ended");
  CONTAINS(run.err, "rejected hasty FLAW=3: no answer within");
  CONTAINS(run.err, "rejected hasty FLAW=4: compiling");
  CONTAINS(run.out, "6/6        4  final");
  CONTAINS(ends_with_code(0, shell("jit3d tune" HERE)).out, "-  earlier      fps");

  const Run again = resume_finished("");
  CONTAINS(again.out,
           "\"state\": \"final\", \"candidates\": 6, \"timed\": 2, \"rejected\": 4, \"resumed\": 6");
  cr_assert_eq(occurrences(again.err, "rejected"), 0, "%s", again.err);
  CONTAINS(resume_finished("--deadline 300 --budget 2").out, "\"rejected\": 3, \"resumed\": 5");
}

Test(tune_command, a_changed_template_or_force_starts_afresh) {
  use_blocks("128", "");
  write_scratch("m.yaml", "problems: [{operation: fps, size: [256, 200]}, {operation: voxelize}]\n");
  cr_assert_eq(json_field(ends_with_code(0, shell("jit3d tune" HERE " --json")).out, "tuned"), 1,
               "one bucket");
  cr_assert_eq(json_field(resume_finished("").out, "resumed"), 1);
  cr_assert_eq(json_field(resume_finished("--force").out, "resumed"), 0);
  edit_template("fps/serial.cuh", "struct Post", "// changed\nstruct Post");
  cr_assert_eq(json_field(ends_with_code(0, shell("jit3d tune" HERE " --json")).out, "resumed"), 0);

  const Run unjournalled =
      shell("rm -r cache.db.tuning && touch cache.db.tuning && jit3d tune" HERE " --force");
  CONTAINS(ends_with_code(0, unjournalled).out, "final");
  cr_assert_eq(occurrences(unjournalled.err, "warning: cannot write"), 1, "%s", unjournalled.err);
}

/* The first problem's even share is a fifth of a second, which no compile fits into. The others fail, and so
 * use none of theirs. */
Test(tune_command, time_that_problems_leave_goes_to_those_cut_short) {
  use_blocks("64, 128, 256", "");
  setenv("JIT3D_CXX", write_scratch("cxx", "#!/bin/sh\nsleep 0.2\nexec c++ \"$@\"\n"), 1);
  cr_assert_eq(chmod(scratch("cxx"), 0700), 0);
  Text manifest = {0};
  text_printf(&manifest, "problems: [{operation: fps, size: 256, dims: [3");
  for (int dims = 4; dims < 503; dims++)
    text_printf(&manifest, ", %d", dims);
  write_scratch("m.yaml", text_of("%s]}]\n", (char *)keep(manifest.data)));
  const Run run = ends_with_code(1, shell("jit3d tune" HERE " --budget 100 --jobs 1 --json"));
  CONTAINS(run.out, "\"state\": \"final\", \"candidates\": 3, \"timed\": 3");
  cr_assert_eq(json_field(run.out, "tuned"), 2, "a provisional winner, and then the final one");
  CONTAINS(run.err, "499 of 500 problems could not be tuned");
}

Test(tune_command, shards_cover_each_problem_and_bucket_once) {
  use_blocks("128", "");
  write_scratch("m.yaml", "problems: [{operation: fps, dims: [4, 5, 6, 7], size: [300, 512, 513]}]\n");
  for (int shards = 1; shards < 12; shards += 2) {
    const char *all =
        shell("for i in $(seq %d); do jit3d tune" HERE " --json --shard $i/%d; done", shards, shards).out;
    cr_assert_eq(occurrences(all, "\"operation\""), 8, "%s", all);
    for (int i = 0; i < 8; i++)
      CONTAINS(all, text_of("dims=%d few_samples=0\", \"size\": %d", 4 + i / 2, i % 2 ? 513 : 300));
  }
  cr_assert_eq(json_field(shell("jit3d warm" HERE " --json --shard 1/3").out, "problems"), 2);
  cr_assert_eq(json_field(shell("jit3d warm" HERE " --json --shard 3/3").out, "problems"), 1);
  static const char *const WRONG[] = {"0/4", "5/4", "1", "1/", "/2", "1/2x", "-1/-1", "1/0"};
  for (int i = 0; i < COUNT_OF(WRONG); i++)
    CONTAINS(ends_with_code(2, shell("jit3d tune" HERE " --shard=%s", WRONG[i])).err,
             text_of("--shard is '%s'", WRONG[i]));
}

Test(tune_command, a_problem_without_parameters_goes_by_its_operation) {
  overlay("spaces/box_overlap.yaml", "variants: {one: {template: boxes/overlap}}\ndefaults: [{use: one}]\n");
  write_scratch("m.yaml", "problems: [{operation: box_overlap, size: 9}]\n");
  CONTAINS(ends_with_code(0, shell("jit3d tune" HERE)).out, "box_overlap, size 9");
  CONTAINS(shell("jit3d cache list --cache cache.db").out, "box_overlap, sizes to");
}

Test(tune_command, a_shard_with_nothing_to_tune_can_be_exported) {
  write_scratch("m.yaml", "problems: [{operation: voxelize}]\n");
  const Run run = ends_with_code(
      0,
      shell("export JIT3D_BACKEND=host; for i in 1 2; do jit3d tune m.yaml --shard $i/2 --cache new/$i.db && "
            "jit3d cache export --cache new/$i.db -o $i.yaml || exit; done; "
            "jit3d cache merge 1.yaml 2.yaml --cache fleet.db && jit3d cache verify --cache new/2.db"));
  cr_assert_eq(occurrences(run.out, "0 winners exported"), 2, "%s", run.out);
  cr_assert_str_empty(run.err);
  cr_assert_str_empty(shell("find new -perm /077").out);
}

Test(tune_command, warm_compiles_each_kernel_once_and_goes_past_a_failing_target) {
  use_blocks("128", "");
  edit_template("fps/serial.cuh", "struct Post", "static_assert(WAVE == 32, \"planted\");\nstruct Post");
  write_scratch("m.yaml", "problems: [{operation: fps, few_samples: [0, 1], size: [100, 9000]}]\n");
  const Run run = ends_with_code(1, shell("mkdir tmp && TMPDIR=tmp jit3d warm m.yaml --cache cache.db "
                                          "--backend host --target gfx942 --target sm_80 --jobs 4 --json"));
  CONTAINS(run.err, "gfx942 is not warmed");
  CONTAINS(run.err, "planted");
  CONTAINS(run.out, "{\"name\": \"sm_80\", \"variants\": 2, \"kernels\": 1}");
  CONTAINS(run.out, "\"compiled\": 1, \"cache_hits\": 0");
  cr_assert_str_empty(shell("ls -A tmp").out);
}
