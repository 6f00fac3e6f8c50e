/* jit3d selftest: it passes what is right, reports what is not, and keeps and tells nothing of the user's. */
#include "tests/support/support.h"

#define ON_HOST "jit3d selftest --backend host --jobs 1 "

static void plant(const char *name, const char *source) {
  setenv("JIT3D_TEMPLATE_DIR", scratch("alice smith"), 1);
  write_scratch(text_of("alice smith/%s", name), source);
}

static void plant_sampler(const char *body) {
  plant("fps/block.cu", text_of("J3D_RANGE(THREADS, 64, 1, 1024);\nJ3D_RANGE(POINTS, 1, 1, 32);\n"
                                "J3D_TYPE(Element, f32);\nJ3D_RANGE(DIMS, 3, 3, 3);\n#include \"fps/fps.h\"\n"
                                "J3D_KERNEL(planted, FpsArgs, THREADS, 0) { %s }\n",
                                body));
}

static const char *report_of(Run run, int exit_code) {
  cr_assert_eq(run.exit_code, exit_code, "exit %d: %s%s", run.exit_code, run.out, run.err);
  return run.out;
}

Test(selftest, everything_passes_gpu) {
  open_machine("gpu");
  const char *report = report_of(shell("jit3d selftest --json"), 0);
  CONTAINS(report, "\"emulated\": false");
  cr_assert_geq(json_field(report, "passed"), 60, "%s", report);
  cr_assert_eq(json_field(report, "cache_hits"), 0);
}

Test(selftest, a_part_passes_on_the_host_whatever_the_settings_and_keeps_nothing) {
  const char *report = report_of(
      shell("mkdir home && HOME=$PWD/home XDG_CACHE_HOME= XDG_STATE_HOME= JIT3D_CACHE=home/cache.db "
            "JIT3D_RECORD=home/m.yaml JIT3D_FROZEN=1 JIT3D_TUNE=full " ON_HOST
            "--target gfx1100 fps/small/block small/cluster pool/average/graph sparse voxelize bev/f32$"),
      0);
  CONTAINS(report, "no GPU is tested");
  CONTAINS(report, "target     gfx1100, waves of 32, 64 KiB");
  CONTAINS(report, "passed   fps/small/block                   block THREADS=");
  CONTAINS(report, "skipped  fps/small/cluster");
  CONTAINS(report, "\n9 passed, 0 failed, 1 skipped\n");
  cr_assert_str_empty(shell("ls -A home").out);
}

Test(selftest, a_wrong_kernel_fails) {
  plant_sampler("if (thread_index() < args.samples) static_cast<int *>(args.indices)[thread_index()] = 0;");
  const char *report = report_of(shell(ON_HOST "--json fps/small/block"), 1);
  CONTAINS(report, "{\"name\": \"fps/small/block\", \"result\": \"failed\", \"variants\": [\"block THREADS=");
  CONTAINS(report, "row 0 of `gathered` is not the point of its index");
  cr_assert_eq(json_field(report, "failed"), 1);
}

Test(selftest, a_crash_is_reported_and_the_rest_go_on) {
  plant_sampler("__builtin_trap();");
  const char *report = report_of(shell(ON_HOST "fps/small/block global_pool/maximum$"), 1);
  CONTAINS(report, "FAILED   fps/small/block");
  CONTAINS(report, "its worker process ended");
  CONTAINS(report, "passed   global_pool/maximum");
}

Test(selftest, a_hang_ends_at_the_deadline) {
  plant_sampler("for (volatile bool stuck = true; stuck;) {}");
  CONTAINS(report_of(shell(ON_HOST "fps/small/block --deadline 2"), 1), "no answer within 2 s");
}

Test(selftest, the_report_names_no_path) {
  static const char *const FLAWS[][2] = {
      {"\nJ3D_NO_SUCH_DIRECTIVE(1);\n", "J3D_NO_SUCH_DIRECTIVE"},
      {"static_assert(false, \"4 / 2 in /home/alice/notes\");", "4 / 2 in <path>"}};
  for (int i = 0; i < COUNT_OF(FLAWS); i++) {
    plant_sampler(FLAWS[i][0]);
    const char *report = report_of(shell(ON_HOST "fps/small/block"), 1);
    CONTAINS(report, FLAWS[i][1]);
    cr_assert(!strstr(report, "alice") && !strstr(report, "smith") && !strstr(report, "/tmp"), "%s", report);
  }
}

Test(selftest, a_pattern_must_match) {
  const Run run = shell(ON_HOST "fps nothing");
  cr_assert_str_empty(report_of(run, 2));
  CONTAINS(run.err, "no check matches 'nothing'");
}
