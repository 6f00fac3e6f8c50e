/* Each host allocation fails in turn: there is an error, nothing leaks, and the context still works. */
#include <inttypes.h>
#include <unistd.h>

#include "base/digest.h"
#include "ops/core/registry.h"
#include "tests/ops/sparse/sparse_chain.h"
#include "tests/runtime/cache/support.h"
#include "tests/support/heap_sweep.h"
#include "tests/support/ramp.h"
#include "tests/support/standins.h"

static const j3d_context_options ON_CUDA = {.backend = "cuda"};
static const j3d_timing TIMING = {12.5, 0};

static void use_cuda(void) { use_standin("cuda", H100); }

TestSuite(allocation_faults, .init = use_cuda);

static j3d_status answer_text(void *user, const char *text) {
  (void)user;
  answer("%s\n", digest_of(text, strlen(text)).hex);
  return J3D_OK;
}

static j3d_status answer_choice(j3d_status status, const j3d_choice *choice) {
  if (status == J3D_OK)
    answer("%s (%s)\n", choice->variant, choice->origin);
  return status;
}

/* ---- Plans and runs ---- */

static j3d_status plan_fps(const void *unused) {
  (void)unused;
  const j3d_fps_desc desc = {.size = sizeof desc, .dtype = J3D_F32, .points = {200, 200, 0}};
  j3d_fps_plan *plan;
  j3d_choice choice;
  TRY(j3d_fps_plan_create(context, &desc, &plan));
  const j3d_status status = answer_choice(j3d_fps_plan_choice(plan, 200, &choice), &choice);
  j3d_fps_plan_destroy(plan);
  return status;
}

static j3d_status sample(const void *variant) { return sample_and_replay(context, variant); }

Test(allocation_faults, planning_running_and_capturing) {
  fail_each_allocation((HeapJob){sample, "rounds THREADS=512 POINTS=2", .options = ON_CUDA});
}

Test(allocation_faults, on_hip) {
  use_standin("hip", MI300X);
  fail_each_allocation((HeapJob){sample, .options = {.backend = "hip"}});
}

Test(allocation_faults, compiling_to_ptx) {
  standin->gpus[0] = (StandinGpu){"sm_120", 32, 99, 170, false};
  fail_each_allocation((HeapJob){plan_fps, .options = {.backend = "cuda", .target = "sm_80"}});
}

#define PLAN_AND_DESTROY(family, ...)                                                                        \
  static j3d_status plan_##family(const void *unused) {                                                      \
    (void)unused;                                                                                            \
    j3d_##family##_plan *plan;                                                                               \
    TRY(j3d_##family##_plan_create(                                                                          \
        context, &(j3d_##family##_desc){sizeof(j3d_##family##_desc), __VA_ARGS__}, &plan));                  \
    j3d_##family##_plan_destroy(plan);                                                                       \
    return J3D_OK;                                                                                           \
  }                                                                                                          \
  Test(allocation_faults, planning_##family) {                                                               \
    fail_each_allocation((HeapJob){plan_##family, .options = ON_CUDA, .has_no_cache = true});                \
  }

PLAN_AND_DESTROY(map, .dims = 3, .kernel = {3, 3, 3})
PLAN_AND_DESTROY(conv, .dtype = J3D_F16, .in_channels = 32, .out_channels = 32, .dims = 3,
                 .kernel = {3, 3, 3}, .sites.max = 256, .backward = true)
PLAN_AND_DESTROY(bev, .dtype = J3D_F16, .channels = 16, .points.max = 256)
/* At the last degree and size, so that the kernels which it compiles ahead are its own. */
PLAN_AND_DESTROY(splat, .sh_degree = 3, .backward = true, .gaussians.min = 1 << 28)

static j3d_status run_chain(const void *unused) {
  (void)unused;
  return run_sparse_chain(context);
}

Test(allocation_faults, the_operations_without_a_tuner) {
  fail_each_allocation((HeapJob){run_chain, .options = ON_CUDA, .has_no_cache = true});
}

static j3d_status voxelize_on_cpu(const void *unused) {
  (void)unused;
  float points[3][3] = {{0.5F, 1, 2}, {3, 2, 1}, {0.25F, 1, 2}}, means[2][3];
  int32_t coords[2][3], count;
  const j3d_voxelize_desc desc = {
      sizeof desc,     .dims = 3,       .voxel_size = {1, 1, 1}, .range_max = {4, 4, 4},
      .max_points = 2, .dtype = J3D_F32};
  const j3d_voxelize_args args = {sizeof args,
                                  .points = {.data = points, .dtype = J3D_F32, .rows = 3, .cols = 3},
                                  .max_voxels = 2,
                                  .coords = {.data = coords, .dtype = J3D_I32, .rows = 2, .cols = 3},
                                  .means = {.data = means, .dtype = J3D_F32, .rows = 2, .cols = 3},
                                  .voxel_count = &count};
  TRY(j3d_voxelize_cpu(&desc, &args));
  answer("%d %s %s", count, digest_of(coords, sizeof coords).hex, digest_of(means, sizeof means).hex);
  return J3D_OK;
}

Test(allocation_faults, voxelizing_on_the_cpu) {
  fail_each_allocation((HeapJob){voxelize_on_cpu, .options = ON_CUDA});
}

/* ---- Tuning ---- */

/* No kernel runs, so a tuner gets as far as finding the default's output wrong. */
static j3d_status start_tuning(const void *problem) {
  j3d_tuner *tuner = NULL;
  const j3d_status status = j3d_tuner_create(context, problem, &tuner);
  j3d_tuner_destroy(tuner);
  if (status == J3D_ERROR_MISMATCH)
    answer("%s", j3d_last_error());
  return status == J3D_ERROR_MISMATCH ? J3D_OK : status;
}

#define START_TUNING(operation, parameters, size)                                                            \
  Test(allocation_faults, starting_to_tune_##operation) {                                                    \
    fail_each_allocation((HeapJob){start_tuning, &(j3d_problem){#operation, parameters, size},               \
                                   .options = ON_CUDA, .has_no_cache = true});                               \
  }

START_TUNING(conv, "dtype=f16 in_channels=16", 16)
START_TUNING(conv_backward, "dtype=f16 in_channels=16", 16)
START_TUNING(bev, "dtype=f16 channels=8", 64)
START_TUNING(bev_fused, "dtype=f16 channels=8", 64)
START_TUNING(fps, "", 64)
START_TUNING(splat, "backward=1", 4)

/* ---- An application's own operation ---- */

static j3d_status accept_any(const j3d_sample *sample, const void *output) {
  (void)sample, (void)output;
  return J3D_OK;
}

static j3d_status plan_ramp(const void *unused) {
  (void)unused;
  j3d_operation_plan *plan;
  j3d_choice choice;
  TRY(ramp_plan(context, "ramp", 3, 200, &plan));
  const j3d_status status = answer_choice(j3d_operation_plan_choice(plan, 200, &choice), &choice);
  j3d_operation_plan_destroy(plan);
  return status;
}

Test(allocation_faults, tuning_a_whole_space) {
  j3d_operation_desc desc = ramp_description("ramp");
  desc.space = "fields: {use: {values: [step], default: step}, step: {range: [0, 9], parameter: STEP}}\n"
               "variants: {right: {template: ramp/ramp, space: {THREADS: [64, 128]}}}\n"
               "defaults: [use: right THREADS=128]\n";
  desc.check = accept_any;
  OK(j3d_operation_register(&desc));
  fail_each_allocation((HeapJob){plan_ramp, .options = {.backend = "cuda", .tune = J3D_TUNE_FULL}});
  cr_assert_eq(ramp_samples_opened, ramp_samples_closed);
}

static bool registers_despite(HeapFault fault, const char *name) {
  const j3d_operation_desc desc = ramp_description(name);
  heap_start(fault);
  const j3d_status status = j3d_operation_register(&desc);
  heap_stop();
  if (status == J3D_OK)
    return true;
  FAILS(status, J3D_ERROR_MEMORY, "memory");
  cr_assert_eq(heap.blocks, 0, "allocation %d leaks", fault.number);
  return false;
}

/* A name stays free until it is registered, which is for good. */
Test(allocation_faults, registering) {
  cr_assert(registers_despite((HeapFault){0}, "ramp0"));
  const int allocations = heap.requests[BY_JIT3D];
  int names = 1;
  for (int number = 1; number <= allocations; number++)
    names += registers_despite((HeapFault){BY_JIT3D, number, false}, text_of("ramp%d", names));
  cr_assert_lt(names, allocations);
  cr_assert(registers_despite((HeapFault){0}, text_of("ramp%d", names)));
  OK(open_standin((j3d_context_options){0}));
  for (int i = 0; i <= names; i++) {
    j3d_operation_plan *plan;
    OK(ramp_plan(context, text_of("ramp%d", i), 3, 200, &plan));
    j3d_operation_plan_destroy(plan);
  }
  expect_standin_clean();
}

/* A declaration is read at its first use, and kept once that has worked. */
Test(allocation_faults, reading_a_declaration) {
  static const HeapUser USERS[] = {BY_JIT3D, BY_YAML};
  static const char *const NAMES[] = {"voxelize", "pool"};
  for (int i = 0; i < COUNT_OF(USERS); i++)
    for (int number = 1;; number++) {
      const Operation *operation;
      heap_start((HeapFault){USERS[i], number, false});
      const j3d_status status = operation_find(NAMES[i], &operation);
      heap_stop();
      if (status == J3D_OK && !heap.failures)
        break;
      FAILS(status, J3D_ERROR_MEMORY, "memory");
      cr_assert_eq(heap.blocks, 0, "allocation %d leaks", number);
    }
}

/* ---- The host backend, where kernels run ---- */

static j3d_status run_ramp(const void *unused) {
  (void)unused;
  return ramp_plan_and_verify(context, "ramp", 3, 64);
}

Test(allocation_faults, compiling_and_running_on_the_host) {
  const j3d_operation_desc desc = ramp_description("ramp");
  OK(j3d_operation_register(&desc));
  use_own_cache();
  fail_each_allocation((HeapJob){run_ramp, .options = {.backend = "host"}});
}

static j3d_status launch_copy(const void *unused) {
  (void)unused;
  const j3d_operation_plan_desc desc = {sizeof desc, .operation = "copy", .sizes.max = 1};
  const j3d_variant *variant;
  j3d_operation_plan *plan;
  int values[2] = {7, 0}, *args = values;
  TRY(j3d_operation_plan_create(context, &desc, &plan));
  j3d_status status = j3d_operation_plan_pick(plan, 1, &variant);
  if (status == J3D_OK)
    status =
        j3d_variant_launch(variant, &(j3d_launch){sizeof(j3d_launch), "copy", 1, &args, sizeof args}, NULL);
  answer("%d", values[1]);
  j3d_operation_plan_destroy(plan);
  return status;
}

/* The emulator allocates inside the kernel, to remember the copy. */
Test(allocation_faults, copying_asynchronously_on_the_host) {
  static const char *const FILES[] = {"copy.cu",
                                      "struct Args { int *values; };\n"
                                      "J3D_KERNEL(copy, Args, WAVE, 4) {\n"
                                      "  if (thread_index() != 0) return;\n"
                                      "  int &shared = shared_memory<int, 4>();\n"
                                      "  copy_async<4>(&shared, args.values, true);\n"
                                      "  commit_copies();\n"
                                      "  wait_copies<0>();\n"
                                      "  args.values[1] = shared;\n"
                                      "}\n",
                                      NULL};
  OK(j3d_operation_register(
      &(j3d_operation_desc){sizeof(j3d_operation_desc), .name = "copy", .files = FILES,
                            .space = "variants: {only: {template: copy/copy}}\ndefaults: [use: only]\n"}));
  use_own_cache();
  reopen();
  OK(launch_copy(NULL));
  fail_each_allocation((HeapJob){launch_copy, .options = {.backend = "host", .target = "sm_80"}});
}

/* A caller may only look at how the capture ends. */
static j3d_status capture_fills(j3d_stream stream, char *memory, j3d_graph *graph) {
  TRY(j3d_capture_begin(context, stream));
  for (int i = 0; i < 4; i++)
    j3d_fill(context, memory + i, 'a' + i, 1, stream);
  TRY(j3d_capture_end(context, stream, graph));
  return j3d_graph_launch(context, *graph, stream);
}

static j3d_status replay_fills(const void *unused) {
  (void)unused;
  char memory[] = "....";
  j3d_stream stream;
  j3d_graph graph = NULL;
  TRY(j3d_stream_create(context, &stream));
  const j3d_status status = capture_fills(stream, memory, &graph);
  answer("%s", memory);
  j3d_graph_destroy(context, graph);
  j3d_stream_destroy(context, stream);
  return status;
}

Test(allocation_faults, capturing_on_the_host) {
  fail_each_allocation((HeapJob){replay_fills, .options = {.backend = "host"}});
}

/* ---- Manifests ---- */

static j3d_status load_manifest(const void *path) {
  j3d_manifest *manifest;
  const j3d_problem *problems;
  size_t count = 0;
  TRY(j3d_manifest_load(path, &manifest));
  const j3d_status status = j3d_manifest_problems(manifest, &problems, &count);
  for (size_t i = 0; i < count; i++)
    answer("%s %s %" PRId64 "\n", problems[i].operation, problems[i].parameters, problems[i].size);
  j3d_manifest_destroy(manifest);
  return status;
}

Test(allocation_faults, loading_a_manifest) {
  const char *path =
      write_scratch("manifest.yaml", "problems:\n"
                                     "  - &wide {operation: bev, dtype: [f16, 'f32'], channels: 80}\n"
                                     "  - <<: *wide\n"
                                     "    operation: \"bev_fused\"\n");
  fail_each_allocation((HeapJob){load_manifest, path, .options = ON_CUDA, .in_full = {[BY_YAML] = true},
                                 .has_no_cache = true});
}

Test(allocation_faults, recording_a_manifest) {
  const j3d_context_options options = {.backend = "cuda", .record = scratch("recorded.yaml")};
  fail_each_allocation((HeapJob){plan_fps, .options = options, .has_no_cache = true});
  write_scratch("recorded.yaml", "problems:\n  - {operation: fps, size: 5000}\n");
  fail_each_allocation((HeapJob){plan_fps, .options = options, .has_no_cache = true});
}

/* ---- A cache that has a winner, with binaries for it and for the default ---- */

static void fill(const char *name) {
  OK(open_standin((j3d_context_options){.cache = scratch(name)}));
  OK(plan_fps(NULL));
  OK(j3d_winner_store(context, PROBLEM, WINNER, &TIMING, 0));
  OK(plan_fps(NULL));
}

static void sweep_filled_cache(j3d_status (*run)(const void *subject), const void *subject) {
  fill("cache.db");
  fail_each_allocation((HeapJob){run, subject, .options = ON_CUDA});
}

Test(allocation_faults, planning_from_a_frozen_cache) {
  fill("cache.db");
  fail_each_allocation(
      (HeapJob){plan_fps, .options = {.backend = "cuda", .frozen = true}, .in_full = {[BY_SQLITE] = true}});
}

Test(allocation_faults, planning_from_a_shipped_cache) {
  fill("shipped.db");
  const j3d_context_options options = {
      .backend = "cuda", .frozen = true, .shipped_cache = scratch("shipped.db")};
  fail_each_allocation((HeapJob){plan_fps, .options = options});
}

Test(allocation_faults, planning_from_another_hosts_cache) {
  setenv("JIT3D_CACHE_PER_HOST", "other", 1);
  fill("cache.db");
  setenv("JIT3D_CACHE_PER_HOST", "this", 1);
  fail_each_allocation((HeapJob){plan_fps, .options = ON_CUDA});
}

Test(allocation_faults, planning_when_only_the_database_has_the_winner) {
  fill("cache.db");
  cr_assert_eq(unlink(scratch("cache.db.winners.log")), 0);
  fail_each_allocation((HeapJob){plan_fps, .options = ON_CUDA});
}

Test(allocation_faults, planning_when_a_provisional_winner_is_later) {
  fill("cache.db");
  OK(j3d_winner_store(context, PROBLEM, RUNNER_UP, &TIMING, J3D_WINNER_PROVISIONAL));
  fail_each_allocation((HeapJob){plan_fps, .options = ON_CUDA});
}

static j3d_status answer_winner(void *user, const j3d_winner_entry *entry) {
  (void)user;
  answer("%s %d\n", entry->variant, entry->stale);
  return J3D_OK;
}

static j3d_status answer_binary(void *user, const j3d_binary_entry *entry) {
  (void)user;
  answer("%s %s %d\n", entry->key, entry->kernel, entry->intact);
  return J3D_OK;
}

static j3d_status list(const void *unused) {
  (void)unused;
  int32_t tuned;
  TRY(j3d_is_tuned(context, PROBLEM, &tuned));
  answer("%d\n", tuned);
  TRY(j3d_variants(context, PROBLEM, J3D_VARIANTS_LIKELY, answer_text, NULL));
  TRY(j3d_cache_winners(context, answer_winner, NULL));
  TRY(j3d_cache_binaries(context, answer_binary, NULL));
  return j3d_cache_export(context, answer_text, NULL, NULL);
}

static j3d_status warm(const void *variant) {
  TRY(j3d_emit(context, "fps/block", "", answer_text, NULL));
  return j3d_compile(context, PROBLEM, variant);
}

static j3d_status store(const void *problem) {
  return j3d_winner_store(context, problem, RUNNER_UP, &TIMING, 0);
}

static j3d_status merge(const void *path) {
  return j3d_cache_merge(context, (const char *const[]){path}, 1, NULL);
}

static j3d_status verify(const void *unused) {
  (void)unused;
  return j3d_cache_verify(context, answer_text, NULL);
}

static j3d_status prune(const void *options) { return j3d_cache_prune(context, options, NULL); }

Test(allocation_faults, listing_and_exporting) { sweep_filled_cache(list, NULL); }
Test(allocation_faults, warming) { sweep_filled_cache(warm, RUNNER_UP); }
Test(allocation_faults, storing_a_winner) { sweep_filled_cache(store, &(j3d_problem){"fps", "", 400}); }
Test(allocation_faults, pruning_every_binary) {
  sweep_filled_cache(prune, &(j3d_prune_options){sizeof(j3d_prune_options), 1});
}

Test(allocation_faults, verifying) {
  fill("cache.db");
  fail_each_allocation((HeapJob){verify, .options = ON_CUDA, .in_full = {[BY_SQLITE] = true}});
}

Test(allocation_faults, pruning_nothing) { sweep_filled_cache(prune, NULL); }

static j3d_status export(const void *unused) {
  (void)unused;
  TRY(j3d_cache_export(context, answer_text, NULL, NULL));
  return j3d_cache_binaries(context, answer_binary, NULL);
}

Test(allocation_faults, exporting_no_winner) {
  OK(open_standin((j3d_context_options){.cache = scratch("cache.db")}));
  OK(plan_fps(NULL));
  fail_each_allocation((HeapJob){export, .options = ON_CUDA});
}

Test(allocation_faults, merging) {
  OK(open_standin((j3d_context_options){.cache = scratch("other.db")}));
  OK(store(&(j3d_problem){"fps", "", 400}));
  sweep_filled_cache(merge, write_scratch("export.yaml", exported()));
}
