/* The tuner has an input for every problem that an operation accepts. */
#include "autotune/rig.h"
#include "ops/core/registry.h"
#include "ops/core/trial.h"
#include "tests/support/support.h"

static void expect_tunable(const j3d_problem *problem) {
  j3d_tuner *tuner;
  cr_expect_eq(j3d_tuner_create(context, problem, &tuner), J3D_OK, "%s %s at %d: %s", problem->operation,
               problem->parameters, (int)problem->size, j3d_last_error());
  j3d_tuner_destroy(tuner);
}

ON_GPU_AND_HOST(conformance, even_kernels_can_be_tuned) {
  expect_tunable(&(j3d_problem){"conv", "dtype=f16 in_channels=16 kernel=2x2x2", 100});
  expect_tunable(&(j3d_problem){"conv_backward", "dtype=f16 in_channels=16 kernel=2x2x2", 100});
  expect_tunable(&(j3d_problem){"conv_grouped", "dtype=f16 in_channels=8 kernel=2x2x2", 100});
  expect_tunable(&(j3d_problem){"conv_grouped_backward", "dtype=f16 in_channels=8 kernel=2x2x2", 100});
}

static j3d_status compile(void *problem, const char *variant) {
  return j3d_compile(context, problem, variant);
}

Test(conformance, warming_an_even_kernel_compiles_all_that_its_tuner_runs_gfx942) {
  j3d_problem problems[] = {{"conv", "dtype=f16 in_channels=16 kernel=2x2x2", 100},
                            {"conv_backward", "dtype=f16 in_channels=16 kernel=2x2x2", 100}};
  const char *cache = scratch("cache.db"); /* the second's input gradient is the first */
  for (int i = 0; i < COUNT_OF(problems); i++) {
    open_machine_with("gfx942", (j3d_context_options){.cache = cache});
    OK(j3d_variants(context, &problems[i], J3D_VARIANTS_DEFAULT, compile, &problems[i]));
    open_machine_with("gfx942", (j3d_context_options){.cache = cache, .frozen = 1});
    expect_tunable(&problems[i]);
  }
}

/* Its features alone would fit. Generating its sites would take seconds. */
Test(conformance, a_sample_whose_map_is_too_large_is_refused_before_it_is_filled) {
  Problem problem;
  Rig rig = {0};
  open_machine("sm_90a");
  TrialOptions wanted = {.sample = {.problem = &problem, .context = context, .most_bytes = 1 << 30}};
  OK(problem_resolve(&(j3d_problem){"conv", "dtype=f16 in_channels=16", 8000000}, &problem,
                     &wanted.sample.size));
  FAILS(rig_open(&rig, &TRIAL_SAMPLER, &wanted.sample, sizeof wanted), J3D_ERROR_UNSUPPORTED,
        "would take more than");
  rig_close(&rig);
}

/* ---- Random problems ---- */

enum { PROBLEMS_EACH = 6, MOST_DRAWS = 200 };

/* Small, so that the emulator is quick. */
static int draw_integer(Random *random, const Field *field, int span) {
  return (int)min_i64(field->least.integer + random_below(random, span), field->most.integer);
}

static const char *draw_value(Random *random, const Field *field) {
  if (field->word_count)
    return field->words[random_below(random, field->word_count)].text;
  if (!field_is_list(field))
    return text_of("%d", draw_integer(random, field, random_below(random, 2) ? 2 : 24));
  const char *list = text_of("%d", draw_integer(random, field, 4));
  for (int more = random_below(random, J3D_MAX_AXES); more; more--)
    list = text_of("%sx%d", list, draw_integer(random, field, 4));
  return list;
}

static j3d_status try_random_problems(void *random, const j3d_case *each) {
  static const int64_t SIZES[PROBLEMS_EACH] = {1, 2, 3, 37, 64, 300};
  const Operation *operation;
  OK(operation_find(each->problem.operation, &operation));
  int tried = 0;
  for (int draw = 0; draw < MOST_DRAWS && tried < PROBLEMS_EACH; draw++) {
    j3d_problem problem = {operation->name, "", SIZES[tried]};
    for (const Field *field = operation->fields; field < operation->fields + operation->field_count; field++)
      problem.parameters = text_of("%s %s=%s", problem.parameters, field->name, draw_value(random, field));
    if (j3d_variants(context, &problem, J3D_VARIANTS_DEFAULT, compile, &problem) != J3D_OK)
      continue; /* the fields do not go together */
    expect_tunable(&problem);
    tried++;
  }
  cr_expect_eq(tried, PROBLEMS_EACH, "too few problems of %s are valid", operation->name);
  return J3D_OK;
}

static void conformance_random_problems_can_be_tuned(void) {
  OK(j3d_cases("tune", try_random_problems, &(Random){1}));
}
ON_MACHINE(conformance, random_problems_can_be_tuned, gfx942)
ON_MACHINE(conformance, random_problems_can_be_tuned, gpu)
