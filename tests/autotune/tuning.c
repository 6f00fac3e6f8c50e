/* Choosing variants: the order of lookup, the tuner, and frozen caches. */
#include "autotune/tuner.h"
#include "ops/core/registry.h"
#include "tests/ops/spconv/jobs.h"
#include "tests/support/planted.h"

static const char DEFAULT[] = "block THREADS=256 POINTS=4", OTHER[] = "block THREADS=128 POINTS=4",
                  THIRD[] = "block THREADS=64 POINTS=8";

static void expect_choice(j3d_sizes sizes, int64_t at, const char *variant, const char *origin) {
  j3d_fps_plan *plan;
  j3d_choice choice;
  OK(j3d_fps_plan_create(
      context, &(j3d_fps_desc){.size = sizeof(j3d_fps_desc), .dtype = J3D_F32, .points = sizes}, &plan));
  OK(j3d_fps_plan_choice(plan, at, &choice));
  CONTAINS(choice.variant, variant);
  cr_assert_str_eq(choice.origin, origin);
  j3d_fps_plan_destroy(plan);
}

static void expect_choice_at(int64_t size, const char *variant, const char *origin) {
  expect_choice((j3d_sizes){size, size, 0}, size, variant, origin);
}

static void store(int64_t size, const char *variant, bool provisional) {
  OK(j3d_winner_store(context, &(j3d_problem){"fps", "", size}, variant, &(j3d_timing){1, 0}, provisional));
}

static void open_own(const char *machine, j3d_context_options options) {
  options.cache = scratch("cache.db");
  open_machine_with(machine, options);
}

/* A space of the tests' own, so that tuning the shipped one changes nothing here. */
static void use_fixed_space(void) {
  overlay("spaces/fps.yaml",
          "variants:\n"
          "  block:\n"
          "    template: fps/block\n"
          "    space: {THREADS: [64, 128, 256, 512, 1024], POINTS: [1, 2, 4, 8]}\n"
          "    worth_trying: THREADS * POINTS >= min(size, 4096) && THREADS * POINTS < 2 * max(size, 256)\n"
          "defaults:\n"
          "  - {use: block THREADS=256 POINTS=4, when: size <= 1024}\n"
          "  - {use: block THREADS=512 POINTS=8, when: size <= 4096}\n"
          "  - {use: block THREADS=1024 POINTS=8}\n"
          "  - {use: block THREADS=1024 POINTS=4}\n");
}

TestSuite(tuning, .init = use_fixed_space);

Test(tuning, an_overlay_in_spaces_goes_before_one_in_ops) {
  static const char SPACE[] =
      "variants: {block: {template: fps/block, space: {THREADS: [64], POINTS: [8]}}}\n"
      "defaults: [{use: block THREADS=64 POINTS=8}]\n";
  open_own("sm_80", (j3d_context_options){0});
  overlay("ops/fps.yaml", SPACE);
  expect_choice_at(500, DEFAULT, "default");
  cr_assert_eq(remove(text_of("%s/spaces/fps.yaml", getenv("JIT3D_CONFIG_DIR"))), 0);
  expect_choice_at(500, "block THREADS=64 POINTS=8", "default");
}

Test(tuning, lookup_goes_stored_shipped_nearest_default) {
  open_own("sm_80", (j3d_context_options){0});
  expect_choice_at(500, DEFAULT, "default");
  overlay("winners.yaml", text_of("devices:\n"
                                  "- {device: host as sm_80, backend: host, target: sm_80, winners: "
                                  "[{operation: fps, problem: '', size: 512, variant: %s}]}\n"
                                  "- {device: Another, backend: host, target: sm_80, winners: [{operation: "
                                  "fps, problem: '', size: 1024, variant: %s}]}\n",
                                  OTHER, THIRD));
  expect_choice_at(500, OTHER, "shipped");
  expect_choice_at(513, DEFAULT, "default"); /* where the neighbour is not worth trying */
  store(512, THIRD, true);
  expect_choice_at(257, THIRD, "stored");
  store(512, DEFAULT, false);
  store(512, OTHER, true);
  expect_choice_at(512, DEFAULT, "stored");
  store(8192, "block THREADS=512 POINTS=8", false);
  expect_choice_at(100000, "THREADS=512", "nearest");
  expect_choice((j3d_sizes){0}, 300, DEFAULT, "stored");
  expect_choice((j3d_sizes){0}, 1 << 30, "THREADS=512", "nearest");

  open_own("sm_80", (j3d_context_options){.deterministic = true});
  expect_choice_at(8192, "THREADS=1024", "default");
}

/* Large tiles would leave most of the device idle. */
Test(tuning, a_large_convolutions_winner_does_not_serve_a_small_one) {
  static const struct {
    int channels;
    const char *winner;
  } CASES[] = {{32, "resident GROUPS=1 TILE_ROWS=16 WAVES=20 BATCH=3"},
               {64, "persistent GROUPS=1 TILE_ROWS=128 TILE_COLS=64 STAGES=8 TEAMS=2"},
               {256, "wgmma GROUPS=1 TILE_ROWS=128 TILE_COLS=128 STAGES=4 OVERLAP=0 SPLIT=1"}};
  open_own("sm_90a", (j3d_context_options){0});
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    const j3d_problem tuned = {"conv", text_of("dtype=f16 in_channels=%d", CASES[i].channels), 100000};
    const j3d_conv_desc desc = {.size = sizeof desc,
                                .dtype = J3D_F16,
                                .in_channels = CASES[i].channels,
                                .out_channels = CASES[i].channels,
                                .dims = 3,
                                .kernel = {3, 3, 3},
                                .sites = {400, 400, 0}};
    j3d_conv_plan *plan;
    j3d_choice choice;
    OK(j3d_winner_store(context, &tuned, CASES[i].winner, &(j3d_timing){1, 0}, false));
    OK(j3d_conv_plan_create(context, &desc, &plan));
    OK(j3d_conv_plan_choice(plan, J3D_FORWARD, 400, &choice));
    cr_expect_str_eq(choice.origin, "default", "%s", choice.variant);
    j3d_conv_plan_destroy(plan);
  }
}

Test(tuning, a_winner_that_its_template_no_longer_takes_is_passed_over) {
  open_own("sm_80", (j3d_context_options){0});
  store(512, THIRD, false);
  edit_template("fps/serial.cuh", " 64,", "");
  expect_choice_at(512, DEFAULT, "default");
  edit_template("fps/serial.cuh", "struct Post", "static_assert(THREADS > 64);\nstruct Post");
  expect_choice_at(512, DEFAULT, "default");
  CONTAINS(text_string(&warnings), "passing over the winner block THREADS=64 POINTS=8: compiling");
}

Test(tuning, a_fresh_provisional_winner_beats_a_stale_final_one) {
  open_own("sm_80", (j3d_context_options){0});
  store(512, THIRD, false);
  edit_template("fps/serial.cuh", "struct Post", "// changed\nstruct Post");
  expect_choice_at(512, THIRD, "stored");
  store(512, OTHER, true);
  expect_choice_at(512, OTHER, "stored");
}

Test(tuning, a_search_tries_the_known_winner_second) {
  open_own("sm_80", (j3d_context_options){0});
  store(512, "block THREADS=512 POINTS=1", true);
  const Variants *variants = list_variants(&(j3d_problem){"fps", "", 512}, J3D_VARIANTS_ALL);
  cr_assert_str_eq(variants->items[0], DEFAULT);
  cr_assert_str_eq(variants->items[1], "block THREADS=512 POINTS=1");
}

Test(tuning, a_search_without_a_compiler_is_provisional) {
  int tuned;
  open_own("sm_80", (j3d_context_options){0});
  expect_choice_at(256, DEFAULT, "default");
  setenv("JIT3D_CXX", scratch("absent"), 1);
  open_own("sm_80", (j3d_context_options){.tune = J3D_TUNE_FULL});
  expect_choice_at(256, DEFAULT, "stored");
  OK(j3d_is_tuned(context, &(j3d_problem){"fps", "", 256}, &tuned));
  cr_assert(!tuned);
}

static void verify_wrong_candidates_lose(const char *machine, const char *flags) {
  plant("0, 1");
  open_own(machine, (j3d_context_options){0});
  j3d_tuner *tuner;
  j3d_timing right, wrong;
  OK(j3d_tuner_create(context, &(j3d_problem){"fps", "", 256}, &tuner));
  OK(j3d_tuner_try(tuner, OTHER, &right));
  FAILS(j3d_tuner_try(tuner, "hasty FLAW=1", &wrong), J3D_ERROR_MISMATCH, "indices[0][0] is -1, not 0");
  FAILS(j3d_tuner_try(tuner, "hasty FLAW=0", &wrong), J3D_ERROR_MISMATCH, "indices[0][1] is 1, not");
  j3d_tuner_destroy(tuner);

  const Run first = shell("jit3d tune m.yaml --cache cache.db --json %s", flags);
  cr_assert_eq(first.exit_code, 0, "%s", first.err);
  CONTAINS(first.err, "rejected hasty FLAW=0: indices[0][1] is 1");
  CONTAINS(first.out, "\"candidates\": 4, \"timed\": 2, \"rejected\": 2");
  CONTAINS(first.out, "\"winner\": \"block");
  cr_assert_eq(json_field(first.out, "tuned"), 1);

  const Run again = shell("jit3d tune m.yaml --cache cache.db --json %s", flags);
  const Run use = shell(
      "head -c 4000 /dev/zero >cloud.bin; jit3d fps cloud.bin -m 3 -o out.npy --cache cache.db --json %s",
      flags);
  CONTAINS(again.out, "\"compiled\": 0, \"cache_hits\": 0, \"tuned\": 0");
  CONTAINS(use.out, "\"compiled\": 0, \"cache_hits\": 1, \"tuned\": 0");
  CONTAINS(use.out, "\"origin\": \"stored\"");
}

Test(tuning, a_fast_wrong_candidate_is_rejected) { verify_wrong_candidates_lose("sm_90a", "--backend host"); }
Test(tuning, a_fast_wrong_candidate_is_rejected_gpu) {
  verify_wrong_candidates_lose("gpu", "--backend cuda");
}

Test(tuning, a_wrong_default_stops_the_search) {
  plant("0");
  overlay("spaces/fps.yaml", "variants: {hasty: {template: planted/hasty}}\ndefaults: [{use: hasty}]\n");
  const Run run = shell("jit3d tune m.yaml --cache cache.db --backend host");
  cr_assert_eq(run.exit_code, 1);
  CONTAINS(run.err, "differs from the reference");
  CONTAINS(shell("jit3d cache list --cache cache.db").out, "0 winners");
}

/* Each flaw is one edit of the shared pipeline, tried at the coarsest dtype. None may pass for rounding. */
ON_GPU_AND_HOST(tuning, a_slightly_wrong_convolution_is_rejected) {
  static const char GROUPED[] = "portable GROUPS=3 TILE_ROWS=128 TILE_COLS=32 THREAD_ROWS=4 STAGES=2";
  static const char *const FLAWS[][3] = {
      {"if (entry & ORDER_HAS_EARLIER)", "if (false)", "output["},
      {"? args.bias", "? nullptr", "output["},
      {"return a + b;", "return a + b + 0.004f;", "RMS error"},
  };
  j3d_tuner *tuner;
  j3d_timing timing;
  OK(j3d_tuner_create(context, &(j3d_problem){"conv", "dtype=bf16 in_channels=256 out_channels=16", 300},
                      &tuner));
  OK(j3d_tuner_try(tuner, GROUPED, &timing));
  cr_assert(timing.run_us > 0 && timing.prepare_us > 0);
  for (int i = 0; i < COUNT_OF(FLAWS); i++) {
    edit_template("spconv/layer.cuh", FLAWS[i][0], FLAWS[i][1]);
    FAILS(j3d_tuner_try(tuner, GROUPED, &timing), J3D_ERROR_MISMATCH, FLAWS[i][2]);
  }
  j3d_tuner_destroy(tuner);
}

static void verify_tuning_in_planning(const char *machine, j3d_tune_mode mode, bool is_final) {
  plant("0");
  j3d_stream stream;
  j3d_graph graph;
  j3d_fps_plan *plan;
  int tuned;
  open_own(machine, (j3d_context_options){.tune = mode});
  OK(j3d_stream_create(context, &stream));
  OK(j3d_capture_begin(context, stream));
  OK(j3d_fps_plan_create(
      context,
      &(j3d_fps_desc){.size = sizeof(j3d_fps_desc), .dtype = J3D_F32, .points.max = 256, .stream = stream},
      &plan));
  OK(j3d_capture_end(context, stream, &graph));
  cr_assert_eq(machine_info().tuned, 0, "it tuned during a capture");
  j3d_fps_plan_destroy(plan);
  j3d_graph_destroy(context, graph);
  j3d_stream_destroy(context, stream);

  expect_choice_at(256, "block", "stored");
  cr_assert_eq(machine_info().tuned, 1);
  CONTAINS(text_string(&warnings), "tuning rejected hasty FLAW=0");
  open_own(machine, (j3d_context_options){.tune = mode});
  expect_choice_at(256, "block", "stored");
  cr_assert(machine_info().tuned == 0 && machine_info().compiled == 0);
  OK(j3d_is_tuned(context, &(j3d_problem){"fps", "", 256}, &tuned));
  cr_assert_eq(tuned, is_final);
}

Test(tuning, full_mode_tunes_once_while_planning) { verify_tuning_in_planning("sm_80", J3D_TUNE_FULL, true); }
Test(tuning, auto_mode_leaves_a_provisional_winner_gpu) {
  verify_tuning_in_planning("gpu", J3D_TUNE_AUTO, false);
}

Test(tuning, auto_mode_leaves_the_host_alone) {
  open_own("sm_80", (j3d_context_options){.tune = J3D_TUNE_AUTO});
  expect_choice_at(256, DEFAULT, "default");
}

Test(tuning, a_search_cut_short_is_provisional) {
  Problem problem;
  Space space;
  Winner winner;
  int64_t size;
  open_own("sm_80", (j3d_context_options){0});
  OK(problem_resolve(&(j3d_problem){"fps", "", 256}, &problem, &size));
  OK(space_open(&space, &problem));
  OK(tune_in_process(context, &space, size, WHOLE_SPACE, 0, &winner));
  cr_assert(winner.provisional && same(winner.variant, DEFAULT));
  space_close(&space);
}

Test(tuning, a_frozen_context_takes_what_has_a_binary) {
  j3d_fps_plan *plan;
  open_own("sm_80", (j3d_context_options){.frozen = true});
  FAILS(j3d_fps_plan_create(
            context, &(j3d_fps_desc){.size = sizeof(j3d_fps_desc), .dtype = J3D_F32, .points = {300, 300, 0}},
            &plan),
        J3D_ERROR_UNAVAILABLE,
        "{operation: fps, dtype: f32, dims: 3, few_samples: 0, size: 512}; add it to a manifest and run "
        "`jit3d warm");
  CONTAINS(j3d_last_error(), text_of("The cache '%s' has no binary", scratch("cache.db")));
  open_own("sm_80", (j3d_context_options){0});
  OK(j3d_compile(context, &(j3d_problem){"fps", "", 0}, THIRD));
  setenv("JIT3D_FROZEN", "1", 1);
  open_own("sm_80", (j3d_context_options){0});
  expect_choice_at(300, THIRD, "cached");
  unsetenv("JIT3D_FROZEN");
  setenv("JIT3D_CXX", scratch("absent"), 1);
  open_own("sm_80", (j3d_context_options){0});
  expect_choice_at(300, THIRD, "cached");

  unsetenv("JIT3D_CXX");
  open_own("sm_80", (j3d_context_options){.deterministic = true, .frozen = true});
  expect_choice_at(300, THIRD, "cached"); /* since every variant of sampling gives the same bits */
}

/* Where variants round differently, what happens to be cached must not decide the result. */
Test(tuning, a_frozen_deterministic_context_takes_nothing_but_the_default) {
  const j3d_problem problem = {"conv", "dtype=f32 in_channels=8", 300};
  const j3d_conv_desc desc = {.size = sizeof desc,
                              .dtype = J3D_F32,
                              .in_channels = 8,
                              .out_channels = 8,
                              .dims = 3,
                              .kernel = {3, 3, 3},
                              .sites = {300, 300, 0}};
  j3d_conv_plan *plan;
  open_own("sm_80", (j3d_context_options){0});
  const Variants *variants = list_variants(&problem, J3D_VARIANTS_ALL);
  OK(j3d_compile(context, &problem, variants->items[variants->count - 1]));
  open_own("sm_80", (j3d_context_options){.frozen = true});
  OK(j3d_conv_plan_create(context, &desc, &plan));
  j3d_conv_plan_destroy(plan);
  open_own("sm_80", (j3d_context_options){.deterministic = true, .frozen = true});
  FAILS(j3d_conv_plan_create(context, &desc, &plan), J3D_ERROR_UNAVAILABLE, "frozen");
}

Test(tuning, a_target_reaches_the_winners_of_all_its_devices_and_the_defaults) {
  static const char FOURTH[] = "block THREADS=512 POINTS=1",
                    OF_ANOTHER_TARGET[] = "block THREADS=512 POINTS=2";
  overlay("winners.yaml", text_of("devices:\n"
                                  "- {device: One, backend: host, target: sm_80, winners: [{operation: fps, "
                                  "problem: '', size: 512, variant: %s}]}\n"
                                  "- {device: Two, backend: host, target: sm_80, winners: [{operation: fps, "
                                  "problem: '', size: 512, variant: %s}]}\n",
                                  OTHER, FOURTH));
  open_own("sm_90a", (j3d_context_options){0});
  store(1024, OF_ANOTHER_TARGET, false);
  write_scratch("w.yaml", text_of("devices: [{device: Three, backend: host, target: sm_80, winners: "
                                  "[{operation: fps, problem: '', size: 512, variant: %s}]}]\n",
                                  THIRD));
  cr_assert_eq(shell("jit3d cache merge w.yaml --cache cache.db").exit_code, 0);
  open_own("sm_80", (j3d_context_options){.backend = "host", .compile_only = true});
  const Variants *reached = list_variants(&(j3d_problem){"fps", "", 0}, J3D_VARIANTS_REACHABLE);
  const char *const wanted[] = {
      DEFAULT, "block THREADS=512 POINTS=8", "block THREADS=1024 POINTS=8", THIRD, OTHER, FOURTH};
  for (int i = 0; i < COUNT_OF(wanted) && i < reached->count; i++)
    cr_assert_str_eq(reached->items[i], wanted[i]);
  cr_assert_eq(reached->count, COUNT_OF(wanted));
}

static void log_line(void *user, const char *message) { text_printf(user, "%s\n", message); }

static void log_progress(void *user, const char *stage, int64_t done, int64_t total) {
  if (same(stage, "tuning"))
    text_printf(user, "[%d/%d]\n", (int)done, (int)total);
}

Test(tuning, the_application_hears_of_each_candidate) {
  Text heard = {0};
  plant("0");
  OK(j3d_context_open(&(j3d_context_options){.size = sizeof(j3d_context_options),
                                             .backend = "host",
                                             .cache = "",
                                             .tune = J3D_TUNE_FULL,
                                             .log = log_line,
                                             .progress = log_progress,
                                             .user = &heard},
                      &context));
  expect_choice_at(256, "block", "stored");
  const char *rest = text_string(&heard);
  for (const char *const *line =
           (const char *[]){"[0/3]", "timed block THREADS=128", "[1/3]", "rejected hasty FLAW=0 for fps",
                            "[2/3]", "timed block THREADS=64", "[3/3]", "timed block THREADS=128",
                            "timed block THREADS=64", NULL};
       *line; line++) {
    CONTAINS(rest, *line);
    rest = strstr(rest, *line);
  }
  close_machine();
  text_free(&heard);
}

/* On a GPU the cache is warmed by target name alone, as a build machine would. */
static void verify_warm_covers_every_size(const char *machine) {
  open_own(machine, (j3d_context_options){0});
  store(512, THIRD, false);
  write_scratch("m.yaml", "problems:\n  - {operation: fps, size: 100}\n  - {operation: conv, dtype: "
                          "f16, in_channels: 64, size: 100}\n");
  const Run run = shell("jit3d warm m.yaml --cache cache.db --backend %s --target %s --json",
                        machine_info().backend, machine_info().target);
  cr_assert_gt(json_field(run.out, "compiled"), 0, "%s", run.err);

  open_own(machine, (j3d_context_options){.frozen = true});
  expect_choice((j3d_sizes){0}, 500, THIRD, "stored");
  const ConvCase layer = random_layer(&(Random){1}, J3D_F16, 64, 64, "3x3x3", 70);
  j3d_conv_desc desc = conv_desc(&layer, NULL);
  j3d_conv_plan *plan;
  desc.sites = (j3d_sizes){0};
  OK(j3d_conv_plan_create(context, &desc, &plan));
  for (int64_t size = 1; size < 1 << 30; size *= 2) {
    j3d_choice choice;
    OK(j3d_conv_plan_choice(plan, J3D_FORWARD, size, &choice));
    cr_assert_str_neq(choice.origin, "cached");
  }
  j3d_conv_plan_destroy(plan);
  conv_verify(&layer, NULL);
}

Test(tuning, warm_covers_every_size) { verify_warm_covers_every_size("sm_75"); }
Test(tuning, warm_covers_every_size_gpu) { verify_warm_covers_every_size("gpu"); }
