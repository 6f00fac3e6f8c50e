/* An application's own operations: registering, planning, launching and tuning them. */
#include "tests/support/ramp.h"

static const j3d_problem RAMP = {.operation = "ramp", .parameters = "step=3"};

static void register_ramp(void) {
  const j3d_operation_desc desc = ramp_description("ramp");
  OK(j3d_operation_register(&desc));
}

static j3d_choice choice_at(const j3d_operation_plan *plan, int64_t size) {
  j3d_choice choice;
  OK(j3d_operation_plan_choice(plan, size, &choice));
  return choice;
}

ON_GPU_AND_HOST(own, a_plan_picks_by_size) {
  const j3d_operation_desc desc = ramp_description(text_of("ramp"));
  OK(j3d_operation_register(&desc));
  const char *const given[] = {desc.name, desc.space, desc.files[1], desc.files[3]};
  for (int i = 0; i < COUNT_OF(given); i++)
    memset((char *)given[i], '?', strlen(given[i]));

  j3d_operation_plan *plan;
  OK(ramp_plan(context, "ramp", 3, 0, &plan));
  for (int size = 512; size <= 513; size++) {
    const j3d_variant *variant;
    int64_t threads, step, wave;
    OK(j3d_operation_plan_pick(plan, size, &variant));
    OK(j3d_variant_constant(variant, "THREADS", &threads));
    OK(j3d_variant_constant(variant, "STEP", &step));
    OK(j3d_variant_constant(variant, "WAVE", &wave));
    cr_assert(threads == (size == 512 ? 64 : 128) && step == 3 && wave == machine_info().wave_size);
    cr_assert_str_eq(choice_at(plan, size).variant, text_of("right THREADS=%d", (int)threads));
    OK(ramp_verify(context, plan, 3, size));
  }
  j3d_operation_plan_destroy(plan);
  OK(ramp_plan_and_verify(context, "ramp", -2, 100));
}

ON_GPU_AND_HOST(own, a_graph_keeps_a_launch_and_its_arguments) {
  j3d_operation_plan *plan;
  const j3d_variant *variant;
  j3d_stream stream;
  j3d_graph graph;
  int *device = on_device(NULL, 100 * sizeof(int));
  register_ramp();
  OK(ramp_plan(context, "ramp", 3, 100, &plan));
  OK(j3d_operation_plan_pick(plan, 100, &variant));
  OK(j3d_stream_create(context, &stream));
  OK(j3d_capture_begin(context, stream));
  OK(ramp_launch(variant, device, 0, stream));
  OK(ramp_launch(variant, device, 99, stream));
  OK(j3d_capture_end(context, stream, &graph));
  cr_assert_eq(((int *)on_host(device, 100 * sizeof(int)))[98], -1);
  OK(j3d_graph_launch(context, graph, stream));
  OK(j3d_stream_wait(context, stream));
  const int *values = on_host(device, 100 * sizeof(int));
  cr_assert(values[0] == 0 && values[98] == 3 * 98 && values[99] == -1);
  j3d_graph_destroy(context, graph);
  j3d_stream_destroy(context, stream);
  j3d_operation_plan_destroy(plan);
}

static bool is_tuned(const j3d_problem *problem) {
  int tuned;
  OK(j3d_is_tuned(context, problem, &tuned));
  return tuned;
}

static void expect_stored_winner(void) {
  j3d_operation_plan *plan;
  OK(ramp_plan(context, "ramp", 3, 500, &plan));
  cr_assert_str_eq(choice_at(plan, 500).origin, "stored");
  cr_assert(starts_with(choice_at(plan, 500).variant, "right"));
  OK(ramp_verify(context, plan, 3, 500));
  j3d_operation_plan_destroy(plan);
}

static void expect_tuning(const char *machine) {
  register_ramp();
  open_machine_with(machine, (j3d_context_options){.cache = scratch("cache.db"), .tune = J3D_TUNE_FULL});
  cr_assert(!is_tuned(&RAMP) && list_variants(&RAMP, J3D_VARIANTS_ALL)->count == 3);
  expect_stored_winner();
  CONTAINS(text_string(&warnings), "wrong SLIP=1: ramp's `check` failed");
  cr_assert(is_tuned(&RAMP) && ramp_samples_opened == 1 && ramp_samples_closed == 1);

  write_scratch("ramp/ramp.cu", text_of("%s// Changed.\n", read_whole("tests/own/ramp.cu").data));
  setenv("JIT3D_TEMPLATE_DIR", scratch(""), 1);
  open_machine_with(machine, (j3d_context_options){.cache = scratch("cache.db")});
  cr_assert(!is_tuned(&RAMP), "the winner is stale");
  expect_stored_winner();
  cr_assert_eq(machine_info().compiled, 1);
}

Test(own, tuning_rejects_the_wrong_and_a_stale_winner_serves_host) { expect_tuning("sm_90a"); }
Test(own, tuning_rejects_the_wrong_and_a_stale_winner_serves_gpu) { expect_tuning("gpu"); }

static j3d_status decline(j3d_sample *sample) { return sample->state ? J3D_OK : J3D_ERROR_UNSUPPORTED; }
static j3d_status forget_output(j3d_sample *sample) { return sample->state ? J3D_ERROR_IO : J3D_OK; }
static j3d_status misuse(j3d_sample *sample) { return j3d_malloc(sample->context, 4, NULL); }

Test(own, a_sample_that_cannot_be_made_leaves_the_default) {
  static const struct {
    j3d_status (*open_sample)(j3d_sample *sample);
    const char *warning;
  } CASES[] = {{decline, ""},
               {forget_output, "must set `output` and `output_bytes`"},
               {misuse, "`open_sample` failed: j3d_malloc: `memory` is NULL"}};
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    j3d_operation_desc desc = ramp_description(text_of("ramp%d", i));
    desc.open_sample = CASES[i].open_sample;
    OK(j3d_operation_register(&desc));
    open_machine_with("sm_90a", (j3d_context_options){.tune = J3D_TUNE_FULL});
    OK(ramp_plan_and_verify(context, desc.name, 3, 100));
    CONTAINS(text_string(&warnings), CASES[i].warning);
    cr_assert(!warnings.length == !*CASES[i].warning && !machine_info().tuned &&
              ramp_samples_closed == i + 1);
  }
}

static j3d_status collect(void *text, const char *line) {
  text_printf(text, "%s\n", line);
  return J3D_OK;
}

Test(own, needs_neither_fields_nor_callbacks) {
  const j3d_operation_desc desc = {
      .size = sizeof desc,
      .name = "bare",
      .space = "\ufeffvariants: {only: {template: bare/ramp}}\r\ndefaults: [{use: only}]\r\n",
      .files = ramp_description("bare").files};
  const j3d_operation_plan_desc wanted = {.size = sizeof wanted, .operation = "bare"};
  j3d_operation_plan *plan;
  j3d_manifest *manifest;
  OK(j3d_operation_register(&desc));
  open_machine_with("sm_90a", (j3d_context_options){.tune = J3D_TUNE_FULL, .record = scratch("used.yaml")});
  OK(j3d_operation_plan_create(context, &wanted, &plan));
  OK(ramp_verify(context, plan, 1, 200));
  cr_assert(is_tuned(&(j3d_problem){.operation = "bare"}) && !machine_info().tuned);
  j3d_operation_plan_destroy(plan);
  CONTAINS(read_whole(scratch("used.yaml")).data, "operation: bare");
  OK(j3d_manifest_load(scratch("used.yaml"), &manifest));
  j3d_manifest_destroy(manifest);

  Text shown = {0};
  OK(j3d_templates(collect, &shown));
  OK(j3d_emit(context, "bare/ramp", "STEP=7", collect, &shown));
  CONTAINS(keep(shown.data), "bare/ramp\n");
  CONTAINS(shown.data, "constexpr int STEP = 7;");
}

Test(own, wrong_descriptions_register_nothing) {
  j3d_operation_desc good = ramp_description("ramp");
#define REFUSED_IF(change, fragment) REFUSED_WITH(good, change, j3d_operation_register(&bad), fragment)
#define FILES(...) (bad.files = (const char *const[]){__VA_ARGS__, NULL})
  REFUSED(j3d_operation_register(NULL), "j3d_operation_desc is NULL");
  REFUSED_IF(bad.name = NULL, "`name` is NULL");
  REFUSED_IF(bad.space = NULL, "`space` is NULL");
  REFUSED_IF(bad.files = NULL, "`files` is NULL");
  static const char *const MALFORMED[] = {
      "", "Ramp", "2d", "_a", "a b", "../a", "a2345678901234567890123456789012"};
  for (int i = 0; i < COUNT_OF(MALFORMED); i++)
    REFUSED_IF(bad.name = MALFORMED[i], text_of("'%s' cannot name an operation", MALFORMED[i]));
  static const char *const TAKEN[] = {"conv", "map", "prelude", "spconv"};
  for (int i = 0; i < COUNT_OF(TAKEN); i++)
    REFUSED_IF(bad.name = TAKEN[i], text_of("the name %s is taken", TAKEN[i]));
  REFUSED_IF(bad.check = NULL, "has 3 of");
  REFUSED_IF(bad.largest_size = 499, "`typical_size` is 500 and `largest_size` 499");
  REFUSED_IF(bad.typical_size = -1, "`typical_size` is -1");
  REFUSED_IF(FILES("../a.cu", ""), "'../a.cu' cannot name a file");
  REFUSED_IF(FILES("ramp", ""), "'ramp' cannot name a file");
  REFUSED_IF(FILES("a.cu", "", "a.cu", ""), "a.cu is given twice");
  REFUSED_IF(FILES("a.cu"), "a.cu has no text");
  REFUSED_IF(FILES("a.cu", text_of("%1048577s", "")), "has 1048577 bytes");
  OK(j3d_operation_register(&good));
  REFUSED(j3d_operation_register(&good), "the name ramp is taken");
}

static const char *replaced(const char *text, const char *old, const char *fresh) {
  const char *at = strstr(text, old);
  return at ? text_of("%.*s%s%s", (int)(at - text), text, fresh, at + strlen(old)) : text;
}

Test(own, mistakes_are_given_with_file_and_line) {
  static const char *const CASES[][3] = {
      {"[-9, 99], parameter: STEP}", "[-9, 99", "ops/ramp.yaml:3: malformed YAML"},
      {"fields:", "feilds:", "ramp.yaml:1: feilds: unknown key"},
      {"  step:", "  size:", "ramp.yaml:3: size: a field's name"},
      {"[step, other]", "[step, Other]", "ramp.yaml:2: values: 'Other' is not"},
      {"[step, other]", "[]", "ramp.yaml:2: values: expected 1 to 24"},
      {"default: step", "default: none", "ramp.yaml:2: default: use is none, but must be step or other"},
      {"default: step", "parameter: STEP", "ramp.yaml:3: parameter: STEP is set by use already"},
      {"[-9, 99]", "[9, 1]", "ramp.yaml:3: range: '1' is not an integer from 9"},
      {"[-9, 99]", "[9]", "ramp.yaml:3: range: expected [least, most]"},
      {"range: [-9, 99], ", "", "ramp.yaml:3: step: expected either"},
      {"parameter: STEP", "parameter: STRIDE", "ramp/ramp has no parameter STRIDE"},
      {"parameter: STEP", "parameter: THREADS", "ramp.yaml:5: THREADS: THREADS is given twice"},
      {"ramp/ramp", "ramp/slope", "ramp.yaml:5: template: there is no templates/ramp/slope.cu"},
      {"ramp/ramp", "fps/block", "ramp.yaml:5: template: 'fps/block' is not ramp/FILE"},
      {"[64, 128]", "[64, 96]", "ramp.yaml:5: THREADS: ramp/ramp.cu:3: THREADS is 96, but must be one of"},
      {"  wrong:", "  not right:", "ramp.yaml:6: not right: a variant's name"},
      {"SLIP: [1]}", "SLIP: [1]}, worth_trying: rows > 1", "ramp.yaml:6: worth_trying: in 'rows > 1'"},
      {"size <= 512", "size <=", "ramp.yaml:8: when:"},
      {"right THREADS=128", "left", "ramp.yaml:9: use: 'left' is none of the variants"},
      {"right THREADS=128", "right THREADS=7", "ramp.yaml:9: use: ramp/ramp.cu:3: THREADS is 7"},
      {"defaults:", "shortlist:", "defaults: a space needs a default"},
      {"J3D_CONST(", "J3D_CONSTANT(", "ramp/ramp.cu:5: unknown directive J3D_CONSTANT"},
      {"\"ramp.h\"", "\"slope.h\"", "ramp/ramp.cu:7: there is no templates/ramp/slope.h"},
      {"\"ramp.h\"", "<stdint.h>", "ramp/ramp.cu:7: a template may only include"},
  };
  j3d_operation_desc good = ramp_description("ramp");
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    j3d_operation_desc bad = good;
    const char *const files[] = {"ramp.cu", replaced(good.files[1], CASES[i][0], CASES[i][1]), "ramp.h",
                                 good.files[3], NULL};
    bad.space = replaced(good.space, CASES[i][0], CASES[i][1]);
    bad.files = files;
    FAILS(j3d_operation_register(&bad), J3D_ERROR_CONFIG, CASES[i][2]);
  }
  open_machine("sm_90a");
  REFUSED(j3d_emit(context, "ramp/ramp", "", collect, NULL), "there is no templates/ramp/ramp.cu");

  j3d_operation_desc late = good;
  late.files = (const char *const[]){"ramp.cu", replaced(good.files[1], "args.count)", "args.size)"),
                                     "ramp.h", good.files[3], NULL};
  OK(j3d_operation_register(&late));
  FAILS(ramp_plan_and_verify(context, "ramp", 3, 100), J3D_ERROR_COMPILE, "templates/ramp/ramp.cu:13:");
}

Test(own, wrong_plans_and_launches) {
  j3d_operation_plan *plan;
  j3d_operation_plan_desc good = {
      .size = sizeof good, .operation = "ramp", .parameters = "step=3", .variant = "right THREADS=64"};
  open_machine("sm_90a");
  REFUSED(j3d_operation_plan_create(context, &good, &plan), "unknown operation 'ramp'");
  register_ramp();
#define PLAN_REFUSED(change, fragment)                                                                       \
  REFUSED_WITH(good, change, j3d_operation_plan_create(context, &bad, &plan), fragment)
  PLAN_REFUSED(bad.operation = NULL, "operation is NULL");
  PLAN_REFUSED((bad.operation = "fps", bad.parameters = ""), "none of the variants in configs/ops/fps.yaml");
  PLAN_REFUSED(bad.parameters = NULL, "ramp needs step: from -9 to 99");
  PLAN_REFUSED(bad.parameters = "step=100", "step is 100, but must be from -9 to 99");
  PLAN_REFUSED(bad.parameters = "step=03", "step is 03");
  PLAN_REFUSED(bad.parameters = "step=3 use=0", "use is 0, but must be step or other");
  PLAN_REFUSED(bad.variant = "right THREADS=64 STEP=4", "STEP is given twice");
  REFUSED(j3d_operation_plan_create(NULL, &good, &plan), "context is NULL");
  cr_assert_null(plan);

  const j3d_variant *variant;
  OK(j3d_operation_plan_create(context, &good, &plan));
  REFUSED(j3d_operation_plan_pick(plan, -1, &variant), "the size is -1");
  OK(j3d_operation_plan_pick(plan, INT64_MAX, &variant));
  REFUSED(j3d_variant_constant(variant, "ROWS", &(int64_t){0}), "ramp/ramp.cu declares no integer ROWS");
  j3d_launch launch = {sizeof launch, "ramp", 1, &(int64_t[2]){0}, sizeof(int64_t[2])};
#define LAUNCH_REFUSED(change, fragment)                                                                     \
  REFUSED_WITH(launch, change, j3d_variant_launch(variant, &bad, NULL), fragment)
  LAUNCH_REFUSED(bad.kernel = "slope", "ramp/ramp.cu has no kernel slope");
  LAUNCH_REFUSED(bad.kernel = NULL, "`kernel` is NULL");
  LAUNCH_REFUSED(bad.args = NULL, "`args` is NULL");
  LAUNCH_REFUSED(bad.args_bytes = 0, "`args_bytes` is 0");
  LAUNCH_REFUSED(bad.blocks = -1, "`blocks` is -1");
  LAUNCH_REFUSED(bad.blocks = INT64_C(1) << 31, "2147483648 blocks");
  j3d_operation_plan_destroy(plan);
}
