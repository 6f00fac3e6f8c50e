/* The rasterizer under the tuner. */
#include "tests/ops/splat/splat_job.h"
#include "tests/support/standins.h"

static void try_last_variant(const char *parameters) {
  const j3d_problem problem = {"splat", parameters, 1500};
  const Variants *variants = list_variants(&problem, J3D_VARIANTS_ALL);
  j3d_tuner *tuner;
  j3d_timing timing;
  OK(j3d_tuner_create(context, &problem, &tuner));
  OK(j3d_tuner_try(tuner, variants->items[variants->count - 1], &timing));
  cr_assert_gt(timing.run_us, 0);
  j3d_tuner_destroy(tuner);
}

ON_GPU_AND_HOST(splat_tuning, the_sample_matches_the_reference_and_other_variants) {
  try_last_variant("sh_degree=3 fast=1");
  try_last_variant("convention=gsplat features=5 alpha=1 depth=1 backward=1 absolute_gradient=1");
}

Test(splat_tuning, a_kernel_that_is_slightly_wrong_is_caught) {
  const char *source = read_whole("templates/splat/algebra.cuh").data, *digits = strstr(source, "0.6931");
  write_scratch("splat/algebra.cuh", text_of("%.*s0.6951%s", (int)(digits - source), source, digits + 6));
  setenv("JIT3D_TEMPLATE_DIR", scratch(""), 1);
  open_machine("sm_90a");
  j3d_tuner *tuner;
  FAILS(j3d_tuner_create(context, &(j3d_problem){"splat", "", 1500}, &tuner), J3D_ERROR_MISMATCH,
        "differs from the reference");
}

static j3d_context_info after_planning(int degree, int64_t count, bool backward) {
  const j3d_splat_desc desc = {
      .size = sizeof desc, .sh_degree = degree, .backward = backward, .gaussians = {count, count, count}};
  j3d_splat_plan *plan;
  OK(j3d_splat_plan_create(context, &desc, &plan));
  j3d_splat_plan_destroy(plan);
  return machine_info();
}

ON_BOTH_STANDINS(splat_tuning, training_compiles_and_tunes_nothing_after_its_first_plan) {
  OK(open_standin((j3d_context_options){.tune = J3D_TUNE_AUTO}));
  const j3d_context_info first = after_planning(0, 5000, true);
  for (int degree = 0; degree <= 3; degree++)
    for (int64_t count = 5000; count < 50000000; count *= 2) {
      const j3d_context_info later = after_planning(degree, count, true);
      cr_assert(later.compiled == first.compiled && later.tuned == 0, "degree %d, %ld Gaussians", degree,
                count);
    }
}

ON_BOTH_STANDINS(splat_tuning, rendering_alone_compiles_only_its_own_degree) {
  OK(open_standin((j3d_context_options){0}));
  const int64_t compiled = after_planning(0, 5000, false).compiled;
  cr_assert_eq(after_planning(1, 5000, false).compiled, compiled + 1);
}
