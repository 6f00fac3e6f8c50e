/* What the command may do to the files around it, whatever the verb. */
#include <jansson.h>
#include <math.h>
#include <unistd.h>

#include "formats/array.h"
#include "formats/json.h"
#include "tests/support/support.h"

#define FPS "JIT3D_TUNE=off jit3d fps p.xyz -m 2"
#define VOXELIZE "jit3d voxelize p.xyz --voxel 1,1,1 --range 0,0,0,9,9,9"

static void save_inputs(void) {
  write_scratch("p.xyz", "0 0 0\n1 0 0\n5 0 0\n");
  write_scratch("s.splat", "");
  write_scratch("v.json", "[{\"name\": \"a\", \"width\": 8, \"height\": 8, "
                          "\"camera\": [1,0,0, 0,1,0, 0,0,1, 0,0,0, 9,9,4,4, 0,0,0, 0]}]");
  for (const char *name = "cfwb"; *name; name++)
    cr_assert(array_write_npy(scratch(text_of("%c.npy", *name)),
                              &(Array){NULL, 'i', 4, 2, {1, 4}, 4, (int32_t[4]){0}}));
}

static const char *succeeds(const char *command) {
  const Run run = shell("%s", command);
  cr_assert_eq(run.exit_code, 0, "%s: %s%s", command, run.out, run.err);
  return run.out;
}

/* Every name and byte in the folder. */
static const char *snapshot(void) {
  return succeeds(
      "find . ! -name .out ! -name .err | sort | xargs -I@ sh -c 'echo @; [ ! -f @ ] || cksum <@'");
}

static void expect_no_change(const char *command, int exit_code, const char *fragment) {
  const char *before = snapshot();
  const Run run = shell("%s", command);
  cr_assert_eq(run.exit_code, exit_code, "%s: exit %d: %s", command, run.exit_code, run.err);
  CONTAINS(run.err, fragment);
  cr_assert_str_empty(run.out, "%s", command);
  cr_assert_str_eq(snapshot(), before, "%s", command);
}

Test(output_files, no_input_is_replaced) {
  static const char *const CASES[][2] = {
      {FPS " -o", "p.npy"},
      {VOXELIZE " -o", "p.xyz"},
      {VOXELIZE " -o new.npy --means", "p.xyz"},
      {"jit3d conv c.npy --features f.npy --weight w.npy --bias b.npy -o", "c.npy"},
      {"jit3d conv c.npy --features f.npy --weight w.npy --bias b.npy -o", "f.npy"},
      {"jit3d conv c.npy --features f.npy --weight w.npy --bias b.npy -o", "w.npy"},
      {"jit3d conv c.npy --features f.npy --weight w.npy --bias b.npy -o", "b.npy"},
      {"jit3d bev c.npy --features f.npy --grid 1 -o", "f.npy"},
      {"jit3d render s.splat --cameras v.json -o", "s.splat"},
      {"jit3d render s.splat --cameras v.json -o", "v.json"},
  };
  save_inputs();
  succeeds("mkdir d && ln -s p.xyz p.npy && ln p.xyz hard && ln -s .. d/up");
  for (int i = 0; i < COUNT_OF(CASES); i++)
    expect_no_change(text_of("%s %s", CASES[i][0], CASES[i][1]), 2, "would replace the input");
  static const char *const SPELLINGS[] = {"./d/../p.xyz", "$PWD//p.xyz", "d/up/p.xyz", "hard",
                                          "/dev/stdout >>p.xyz"};
  for (int i = 0; i < COUNT_OF(SPELLINGS); i++)
    expect_no_change(text_of(VOXELIZE " -o %s", SPELLINGS[i]), 2, "would replace the input p.xyz");
  expect_no_change("jit3d fps /dev/stdin -m 1 -o c.npy <c.npy", 2, "would replace the input /dev/stdin");
}

Test(output_files, no_file_of_the_library_is_replaced) {
  static const char *const NAMES[] = {"k[1].db",
                                      "k[1].db-journal",
                                      "k[1].db.winners.log",
                                      "k[1].db@other.db",
                                      "k[1].db.tuning/fps-0",
                                      "log",
                                      "shipped.db",
                                      "used.yaml",
                                      "state/jit3d/cache.db.winners.log",
                                      "configs/spaces/mine.yaml",
                                      "configs/ops/mine.yaml"};
  save_inputs();
  succeeds(
      "mkdir -p 'k[1].db.tuning' state/jit3d configs/spaces configs/ops && touch 'k[1].db@other.db' "
      "'k[1].db.tuning/fps-0' "
      "'k[1].db.winners.log' configs/spaces/mine.yaml configs/ops/mine.yaml && ln 'k[1].db.winners.log' log");
  for (int i = 0; i < COUNT_OF(NAMES); i++)
    expect_no_change(
        text_of("export XDG_STATE_HOME=$PWD/state JIT3D_SHIPPED_CACHE=shipped.db JIT3D_RECORD=used.yaml "
                "JIT3D_CONFIG_DIR=configs; %s --cache 'k[1].db' -o '%s'",
                i % 2 ? FPS : "jit3d cache export", NAMES[i]),
        2, "would replace the");
}

Test(output_files, no_two_outputs_are_one_file) {
  static const char *const PAIRS[][2] = {
      {"./new.npy", "new.npy"}, {"dangling", "new.npy"}, {"hard", "c.npy"}, {"/dev/fd/1", "/dev/stdout"}};
  save_inputs();
  succeeds("ln -s new.npy dangling && ln c.npy hard");
  for (int i = 0; i < COUNT_OF(PAIRS); i++)
    expect_no_change(text_of(VOXELIZE " --means %s -o %s", PAIRS[i][0], PAIRS[i][1]), 2,
                     "--means and -o are both");
  succeeds(VOXELIZE " --means /dev/null -o /dev/null");
}

Test(output_files, a_failed_run_replaces_nothing) {
  save_inputs();
  succeeds(VOXELIZE " -o /dev/null && mkdir d && chmod 444 w.npy && ln -s loop loop && ln f.npy hard");
  expect_no_change(VOXELIZE " --means c.npy -o absent/x.npy", 1, "cannot write absent/x.npy: No such file");
  expect_no_change(VOXELIZE " --means c.npy -o d", 1, "cannot write d: it is a folder");
  expect_no_change(VOXELIZE " --means c.npy -o w.npy", 1, "cannot write w.npy: it is read-only");
  expect_no_change(VOXELIZE " --means c.npy -o loop", 1, "symbolic links");
  expect_no_change(VOXELIZE " --means c.npy -o /dev/stdin <b.npy", 1, "open only for reading");
  expect_no_change(VOXELIZE " -o c.npy --means /dev/full", 1, "cannot write /dev/full: No space");
  expect_no_change(VOXELIZE " -o c.npy --means hard >/dev/full", 1, "cannot write the report: No space");
}

/* The pipe has no reader, so the run waits there with both outputs staged. */
Test(output_files, a_killed_run_replaces_nothing) {
  save_inputs();
  succeeds(VOXELIZE " -o /dev/null && mkfifo pipe");
  expect_no_change("timeout --foreground -s KILL 1 " VOXELIZE " -o c.npy --means pipe", 128 + 9, "");
}

Test(output_files, a_replaced_file_keeps_its_mode_owner_and_links) {
  save_inputs();
  succeeds("umask 027 && " FPS " -o new.npy && chmod 604 c.npy && ln -s c.npy soft && seq 999 >f.npy && "
           "ln f.npy hard && mkdir d && ln -s ../made.npy d/dangling");
  if (geteuid() == 0)
    succeeds("chown 1:2 c.npy");
  const char *before = succeeds("stat -c '%a %u %g' c.npy");
  succeeds(FPS " -o soft && " FPS " -o hard && " FPS " -o d/dangling");
  cr_assert_str_eq(succeeds("stat -c '%a %u %g' c.npy"), before);
  cr_assert_str_eq(succeeds("stat -c %a new.npy"), "640\n");
  succeeds(
      "test -L soft && test -L d/dangling && cmp new.npy c.npy && cmp new.npy f.npy && cmp new.npy made.npy");
  succeeds(FPS " -o $(printf %0255d 0)");
}

Test(output_files, standard_output_carries_the_bytes_alone) {
  static const char *const WAYS[] = {"/dev/stdout | cat >got",
                                     "/dev/fd/1 --json >got",
                                     "/proc/self/fd/1 2>&1 | cat >got",
                                     "link >got",
                                     "got >got",
                                     "/dev/fd/7 7>got",
                                     "/dev/stderr 2>got"};
  save_inputs();
  succeeds(FPS " -o file.npy && ln -s /dev/stdout link");
  for (int i = 0; i < COUNT_OF(WAYS); i++)
    succeeds(text_of("rm -f got; " FPS " -o %s && cmp got file.npy", WAYS[i]));
  succeeds("cp p.xyz got && " FPS " -o /dev/stdout >>got && cat p.xyz file.npy | cmp - got");
  cr_assert_eq(json_field(shell(FPS " -o /dev/stdout --json >got").err, "samples"), 2);
  CONTAINS(shell(FPS " --start 9 -o /dev/stdout 2>&1").out, "--start is 9");
}

Test(output_files, a_note_stays_out_when_stderr_is_closed) {
  save_inputs();
  succeeds(VOXELIZE " --max-voxels 1 -o file.npy && " VOXELIZE
                    " --max-voxels 1 -o got 2>&- && cmp got file.npy");
}

Test(output_files, a_recording_spoils_no_other_file) {
  static const char *const CASES[][2] = {{"p.xyz", "is left as it is"},
                                         {"locked", "is not recorded"},
                                         {"k.db.winners.log", "winner log"},
                                         {"/dev/stderr", "where the program prints"}};
  save_inputs();
  succeeds("touch locked && chmod 444 locked");
  const char *before = snapshot();
  for (int i = 0; i < COUNT_OF(CASES); i++)
    CONTAINS(shell("JIT3D_RECORD=%s " FPS " -o /dev/null", CASES[i][0]).err, CASES[i][1]);
  cr_assert_str_eq(snapshot(), before);
}

static json_t *parsed_report(const char *line) {
  json_error_t error;
  json_t *report = json_loads(line, 0, &error);
  cr_assert(report, "%s: %s", line, error.text);
  return report;
}

Test(output_files, json_holds_any_name) {
  save_inputs();
  json_t *report = parsed_report(succeeds(FPS " --json -o 'caf\xe9 \xed\xa0\x80 é😀\n\x01\"\\\xf0\x9f'"));
  cr_assert_str_eq(json_string_value(json_object_get(report, "output")),
                   "caf\uFFFD \uFFFD\uFFFD\uFFFD é😀\n\x01\"\\\uFFFD\uFFFD");
  json_decref(report);
}

Test(output_files, json_holds_any_number) {
  const double values[] = {NAN, -INFINITY, 1.234567, 123456.7};
  cr_assert(freopen(scratch("report"), "w", stdout));
  json_open(NULL, '[');
  for (int i = 0; i < COUNT_OF(values); i++)
    json_number(NULL, values[i]);
  json_int(NULL, INT64_MAX);
  json_close(']');
  cr_assert_str_eq(read_whole(scratch("report")).data,
                   "[null, null, 1.2346, 123457.0, 9223372036854775807]\n");
}
