/* Manifests as people type and save them, hostile ones, and the ready ones. */
#include <time.h>
#include <unistd.h>

#include "base/spelling.h"
#include "tests/support/listing.h"

static j3d_status load_text(const char *text) {
  j3d_manifest *manifest;
  TRY(j3d_manifest_load(write_scratch("m.yaml", text), &manifest));
  j3d_manifest_destroy(manifest);
  return J3D_OK;
}

static const char *in_utf16(const char *ascii, bool big_endian) {
  char *units = keep(calloc(strlen(ascii) + 1, 2));
  units[big_endian] = '\xff';
  units[!big_endian] = '\xfe';
  for (size_t i = 0; ascii[i]; i++)
    units[2 + 2 * i + big_endian] = ascii[i];
  return write_bytes(scratch("m.yaml"), units, 2 * strlen(ascii) + 2);
}

Test(manifests, every_way_to_write_one_problem) {
  static const char *const TEXTS[] = {
      "problems:\n- {operation: conv, dtype: f16, in_channels: 64, unsorted: 1, size: 125000}",
      "VERSION: 1\r\nPROBLEMS:\r\n- OPERATION: CONV\r\n  DType: F16\r\n  IN_CHANNELS: 64\r\n  KERNEL: "
      "3X3X3\r\n"
      "  Unsorted: TRUE\r\n  Size: 125_000\r\n",
      "---\nproblems:\n- {operation: 'conv', dtype: \"fp16\", in_channels: 64.0, unsorted: yes, size: "
      "1.25e5}\n...",
      "{\"problems\": [{\"operation\": \"conv\", \"dtype\": \"float16\", \"in_channels\": [64],\n"
      "\"unsorted\": true, \"size\": 1.25E+05}]}",
      "anchors:\n  a: &layer {operation: conv, DTYPE: f32, size: 125e3}\n  b: &half {dtype: half, unsorted: "
      "0}\n"
      "problems:\n- unsorted: on\n  <<: [*half, *layer]\n  in_channels:\t64\n",
      "problems:\n- &once {operation: conv, dtype: f16, in_channels: 64, unsorted: 1, size: 125000}\n- "
      "*once\n"
      "- {<<: *once, out_channels: 64}\n",
  };
  const char *wanted = "conv dtype=f16 in_channels=64 out_channels=64 kernel=3x3x3 unsorted=1 @125000\n";
  for (int i = 0; i < COUNT_OF(TEXTS); i++) {
    cr_assert_str_eq(listing(write_scratch("m.yaml", TEXTS[i])), wanted, "case %d", i);
    cr_assert_str_eq(listing(write_scratch("m.yaml", text_of("\xef\xbb\xbf%s", TEXTS[i]))), wanted);
    cr_assert_str_eq(listing(in_utf16(TEXTS[i], i % 2)), wanted);
  }
  cr_assert_str_eq(listing(write_scratch("m.yaml", "problems: [{operation: [fps, voxelize], size: 9}]")),
                   "fps dtype=f32 dims=3 few_samples=0 @9\nvoxelize dtype=f32 dims=3 @9\n");
  cr_assert_str_eq(listing(write_scratch("m.yaml", "problems:\n# - operation: fps\n")), "");
}

/* Every later release must read the fixture. Winners are stored under these texts, so one that changes, as by
 * a new field, loses its winners. */
Test(manifests, version_1_gives_the_same_problems) {
  cr_assert_str_eq(listing("tests/fixtures/manifest-version-1.yaml"),
                   read_whole("tests/fixtures/manifest-version-1.txt").data);
}

Test(manifests, integers_are_exact_or_refused) {
  static const struct {
    const char *typed;
    int64_t value;
  } GOOD[] = {{"1_000_000", 1000000}, {"+7", 7},    {"-2e3", -2000},
              {"1.50e1", 15},         {"0e999", 0}, {"9223372036854775807", INT64_MAX}};
  static const char *const BAD[] = {
      "",   "1.5", "125.000", "1e19", "9223372036854775808", "1e",  "1e-1",  "_1",
      "1_", "1.",  "1 000",   "0x10", "1e99999999999999999", "+-1", "1.25e1"};
  int64_t value;
  for (int i = 0; i < COUNT_OF(GOOD); i++)
    cr_assert(parse_typed_integer(GOOD[i].typed, &value) && value == GOOD[i].value, "%s", GOOD[i].typed);
  for (int i = 0; i < COUNT_OF(BAD); i++)
    cr_assert_not(parse_typed_integer(BAD[i], &value), "%s", BAD[i]);
}

#define CONV "problems:\n  - operation: conv\n    in_channels: 4\n"

Test(manifests, a_slip_gets_its_line_and_the_nearest_name) {
  static const char *const CASES[][3] = {
      {"version: 1\nproblmes: []\n", "m.yaml:2: problmes: unknown key", "did you mean problems?"},
      {"problems:\n  - size: 5\n    operaton: fps\n", "m.yaml:3: operaton: ", "did you mean operation?"},
      {"problems:\n  - op: fps\n", "m.yaml:2: op: ", "did you mean operation?"},
      {"problems:\n  - operation: Voxelise\n", "m.yaml:2: operation: ", "did you mean voxelize?"},
      {CONV "    out-channel: 8\n", "m.yaml:4: out-channel: unknown key", "did you mean out_channels?"},
      {CONV "    kernel_size: 3\n", "m.yaml:4: kernel_size: unknown key", "did you mean kernel?"},
      {CONV "    szie: 8\n", "m.yaml:4: szie: unknown key", "did you mean size?"},
      {CONV "    dtype:\n    - f32\n    - bf61\n", "m.yaml:6: dtype: ", "did you mean bf16?"},
      {"problems:\n- {operation: pool,\n   mode: avrage}", "m.yaml:3: mode: ", "did you mean average?"},
      {CONV "    dtype: &halves f16\n    kernel: *halfs\n", "m.yaml:5: *halfs", "did you mean halves?"},
      {CONV "\tdtype: f16\n", "m.yaml:4: ", "indent with spaces"},
      {"problems:\n\t- operation: fps\n", "m.yaml:2: ", "indent with spaces"},
      {CONV "    In_Channels: 4\n", "m.yaml:4: in_channels: ", "the key is repeated"},
      {CONV "    kernel: [3, 3, 3]\n", "m.yaml:4: kernel: 3 is repeated", "written as 3x3x3"},
      {CONV "    out_channels: true\n", "m.yaml:4: out_channels: ", "must be from 1 to 65536"},
      {CONV "    <<: f16\n", "m.yaml:2: <<: ", "expected a mapping"},
      {CONV "    [a]: b\n", "m.yaml:4: ", "expected a name as the key"},
  };
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    j3d_manifest *manifest;
    FAILS(load_text(CASES[i][0]), J3D_ERROR_CONFIG, CASES[i][1]);
    CONTAINS(j3d_last_error(), CASES[i][2]);
    FAILS(j3d_manifest_load(in_utf16(CASES[i][0], false), &manifest), J3D_ERROR_CONFIG, CASES[i][1]);
  }
  FAILS(load_text("version:\u00a01\nproblems:\n"), J3D_ERROR_CONFIG, "line 1 has a no-break space");
  FAILS(load_text(CONV "    activation: relu\n"), J3D_ERROR_CONFIG, "unknown key; conv takes dtype, ");
  cr_assert_null(strstr(j3d_last_error(), "did you mean"));
}

/* `start`, and then each number from 1 to `count` between `before` and `after`. */
static const char *repeated(const char *start, const char *before, const char *after, int count) {
  Text text = {0};
  text_printf(&text, "%s", start);
  for (int i = 1; i <= count; i++)
    text_printf(&text, "%s%d%s", before, i, after);
  return keep(text.data);
}

Test(manifests, each_limit_refuses_quickly) {
  const char *bomb = "anchors:\n- &a0 x\n";
  for (int i = 0; i < 30; i++)
    bomb = text_of("%s- &a%d [*a%d, *a%d, *a%d]\n", bomb, i + 1, i, i, i);
  const char *widths = text_of("%s]", repeated("[", "", ", ", 100));
  const char *grid = text_of(
      "problems:\n- {operation: conv, dtype: f16, in_channels: %s, out_channels: %s}\n", widths, widths);
  const char *const CASES[][2] = {
      {memset(keep(calloc(1000001, 1)), '[', 1000000),
       "m.yaml:1: lists and mappings nest deeper than the limit of 16"},
      {bomb, "the aliases stand for more than the limit of 1000000 values"},
      {repeated("anchors:\n", "- &a", " x\n", 70000),
       "m.yaml:258: there are more than the limit of 256 anchors"},
      {repeated("", "k", ": x\n", 90000), "more than the limit of 256 keys"},
      {text_of("%s- operation: fps\n", grid),
       "m.yaml:3: problems: the lists expand to more than the limit of 10000"},
      {repeated("problems:\n- operation: fps\n  size:\n", "  - ", "\n", 90000),
       "the limit of 10000 problems"},
  };
  const clock_t start = clock();
  for (int i = 0; i < COUNT_OF(CASES); i++)
    FAILS(load_text(CASES[i][0]), J3D_ERROR_CONFIG, CASES[i][1]);
  FAILS(load_text(repeated("", "# ", "\n", 200000)), J3D_ERROR_IO, "the limit of 1048576 bytes");
  FAILS(j3d_manifest_load("/dev/zero", &(j3d_manifest *){0}), J3D_ERROR_IO, "the limit of 1048576 bytes");
  cr_assert_lt(clock() - start, 10 * CLOCKS_PER_SEC); /* without the limits, hours */
}

Test(manifests, nothing_but_a_valid_value_gets_past_the_reader) {
  static const char *const SUFFIXES[] = {"\\n#include <x>",
                                         "; touch owned",
                                         " $(touch owned)",
                                         "`touch owned`",
                                         "'); DROP TABLE winners;--",
                                         " ALIGNED=0",
                                         "\\0junk",
                                         "\\e[2J",
                                         "*/",
                                         "/../x",
                                         "%s%n",
                                         "x",
                                         "\\t",
                                         " "};
  static const char *const ENTRIES[] = {
      "operation: \"fps@\"",
      "operation: fps, \"dims@\": 3",
      "operation: fps, size: \"9@\"",
      "operation: fps, dtype: \"f32@\"",
      "operation: fps, dims: \"3@\"",
      "operation: fps, few_samples: \"1@\"",
      "operation: map, kind: \"regular@\"",
      "operation: map, kernel: \"3x3x3@\"",
      "operation: map, stride: \"2@\"",
      "operation: conv, in_channels: 4, dtype: \"tf32@\"",
      "operation: bev, dtype: f16, channels: \"8@\"",
      "operation: pool, dtype: f16, channels: 8, mode: \"max@\"",
      "operation: splat, convention: \"inria@\"",
      "operation: splat, features: \"3@\"",
  };
  for (int i = 0; i < COUNT_OF(ENTRIES); i++) {
    const char *hole = strchr(ENTRIES[i], '@');
    const char *head = text_of("problems: [{%.*s", (int)(hole - ENTRIES[i]), ENTRIES[i]);
    OK(load_text(text_of("%s%s}]", head, hole + 1)));
    for (int j = 0; j < COUNT_OF(SUFFIXES); j++) {
      const char *text = text_of("%s%s%s}]", head, SUFFIXES[j], hole + 1);
      cr_assert_eq(load_text(text), J3D_ERROR_CONFIG, "%s", text);
      cr_assert_null(strchr(j3d_last_error(), '\x1b'));
    }
  }
  write_scratch("m.yaml", "problems: [{operation: fps, dtype: 'f32 $(touch owned)'}]");
  cr_assert_eq(shell("jit3d warm m.yaml --backend host --cache c.db").exit_code, 1);
  cr_assert_neq(access(scratch("owned"), F_OK), 0);
}

/* ---- The ready ones ---- */

Test(manifests, each_ready_problem_has_a_default_on_both_vendors) {
  static const char *const NAMES[] = {"backbone",  "unet",           "bevfusion",  "pointnet2",
                                      "segments",  "boxes",          "neighbours", "openpcdet",
                                      "pointcept", "splat_training", "fitting",    "train"};
  for (int i = 0; i < 2 * COUNT_OF(NAMES); i++) {
    j3d_manifest *manifest;
    const j3d_problem *problems;
    size_t count;
    open_machine(i % 2 ? "gfx942" : "sm_80");
    OK(j3d_manifest_load(text_of("configs/manifests/%s.yaml", NAMES[i / 2]), &manifest));
    OK(j3d_manifest_problems(manifest, &problems, &count));
    cr_assert_gt(count, 0);
    for (size_t j = 0; j < count; j++)
      cr_assert_eq(list_variants(&problems[j], J3D_VARIANTS_DEFAULT)->count, 1);
    j3d_manifest_destroy(manifest);
  }
}

Test(manifests, the_ready_ones_cover_their_examples) {
  expect_covered("$JIT3D_TEST_BUILD/examples/fit_image 20", "splat_training");
}
