/* The part of the prelude that applications may rely on. */
#include <ctype.h>

#include "tests/own/stable.h"
#include "tests/support/support.h"

static const char *register_stable(void) {
  const char *template = read_whole("tests/own/stable.cu").data;
  const char *const files[] = {"all.cu", template, "stable.h", read_whole("tests/own/stable.h").data, NULL};
  const j3d_operation_desc desc = {.size = sizeof desc,
                                   .name = "stable",
                                   .space = "fields: {dtype: {values: [f16, bf16], parameter: Half}}\n"
                                            "variants: {all: {template: stable/all}}\n"
                                            "defaults: [{use: all}]\n",
                                   .files = files};
  OK(j3d_operation_register(&desc));
  return template;
}

static bool is_in_name(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }

static bool uses(const char *source, const char *name) {
  for (const char *at = source + 1; (at = strstr(at, name)); at++)
    if (!is_in_name(at[-1]) && !is_in_name(at[strlen(name)]))
      return true;
  return false;
}

/* A promised name is the first word of some code in a table's first column. */
Test(own_prelude, the_test_uses_every_name_in_the_docs) {
  const char *template = register_stable(),
             *at = strstr(read_whole("docs/templates.md").data, "## The prelude");
  int names = 0;
  while ((at = strstr(at, "\n| `"))) {
    for (at += 2; *at != '|'; at++) {
      if (*at != '`')
        continue;
      const char *name = text_of("%.*s", (int)strcspn(at + 1, "`(<"), at + 1);
      cr_assert(uses(template, name), "tests/own/stable.cu does not use %s", name);
      names++;
      at = strchr(at + 1, '`');
    }
  }
  cr_assert_geq(names, 43, "only %d names are left, and none may be taken back", names);
}

static void expect_right_results(const char *machine) {
  enum { THREADS = STABLE_THREADS * STABLE_BLOCKS, CHECKS_A_THREAD = 20 };
  const j3d_operation_plan_desc desc = {
      .size = sizeof desc, .operation = "stable", .parameters = "dtype=bf16"};
  j3d_operation_plan *plan;
  const j3d_variant *variant;
  open_machine(machine);
  register_stable();
  StableResults got = {.wrong_line = INT32_MAX, .unsigned_least = UINT32_MAX};
  const StableArgs args = {on_device(&got, sizeof got), 2};
  const j3d_launch launch = {sizeof launch, "use_all", STABLE_BLOCKS, &args, sizeof args};
  OK(j3d_operation_plan_create(context, &desc, &plan));
  OK(j3d_operation_plan_pick(plan, 1, &variant));
  REFUSED(j3d_variant_constant(variant, "Half", &(int64_t){0}), "declares no integer Half");
  OK(j3d_variant_launch(variant, &launch, NULL));
  OK(j3d_download(context, &got, args.results, sizeof got, NULL));
  j3d_operation_plan_destroy(plan);

  cr_assert_eq(got.wrong_line, INT32_MAX, "tests/own/stable.cu:%d is false", got.wrong_line);
  cr_assert_eq(got.checks, CHECKS_A_THREAD * THREADS);
  cr_assert(got.unsigned_sum == 2 * THREADS && got.wide_sum == (uint64_t)THREADS << 32 &&
            got.float_sum == 2 * THREADS);
  cr_assert(got.least == 1 - STABLE_THREADS && got.unsigned_least == 5);
  cr_assert_eq(got.sum, 3, "each of three words is claimed once");
}

Test(own_prelude, works_gpu) { expect_right_results("gpu"); }
Test(own_prelude, works_sm_90a) { expect_right_results("sm_90a"); }
Test(own_prelude, works_gfx942) { expect_right_results("gfx942"); }

static void expect_to_compile(const char *target, const char *compiler) {
  const char *name;
  open_machine_with(target, (j3d_context_options){.compile_only = true});
  if (j3d_context_compiler(context, &name) != J3D_OK)
    skip_for_lack_of(compiler);
  register_stable();
  OK(j3d_compile(context, &(j3d_problem){.operation = "stable", .parameters = "dtype=f16"}, "all"));
}

Test(own_prelude, compiles_for_sm_75) { expect_to_compile("sm_75", "NVRTC"); }
Test(own_prelude, compiles_for_sm_90a) { expect_to_compile("sm_90a", "NVRTC"); }
Test(own_prelude, compiles_for_gfx942) { expect_to_compile("gfx942", "hipRTC"); }
Test(own_prelude, compiles_for_gfx1100) { expect_to_compile("gfx1100", "hipRTC"); }
