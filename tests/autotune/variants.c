/* The variants of every search space. JIT3D_TEST_SHARD=I/N turns the sample into a part of the whole. */
#include "base/document.h"
#include "ops/core/registry.h"
#include "ops/spconv/conv.h"
#include "tests/ops/bev/bev_job.h"
#include "tests/ops/fps/fps_job.h"
#include "tests/ops/spconv/jobs.h"
#include "tests/ops/splat/splat_job.h"

/* A cloud about as large as the variant holds on the chip. Rounds give one cloud every multiprocessor. */
static void verify_sampling(const Params *problem, const char *variant, const Params *tuning, int off_by) {
  const int64_t blocks = starts_with(variant, "rounds") ? machine_info().multiprocessors
                                                        : max_i64(params_number(tuning, "BLOCKS"), 1);
  FpsCase fps = {.variant = variant,
                 .dims = (int)params_number(problem, "dims"),
                 .rows = blocks * params_number(tuning, "THREADS") * params_number(tuning, "POINTS") + off_by,
                 .samples = 20};
  OK(j3d_dtype_parse(params_get(problem, "dtype"), &fps.dtype));
  fps_verify(&fps);
}

static void verify(const j3d_problem *problem, const char *variant, Random *random) {
  Problem resolved;
  int64_t size;
  Params tuning = {0};
  OK(problem_resolve(problem, &resolved, &size));
  if (operation_is_fixed(resolved.operation)) { /* each has tests of its own */
    OK(j3d_compile(context, problem, variant));
    return;
  }
  if (same(problem->operation, "splat")) {
    splat_verify_variant(problem, variant, random);
    return;
  }
  if (starts_with(problem->operation, "bev")) {
    bev_verify_variant(problem, variant, random);
    return;
  }
  OK(params_add(&tuning, "%s", strchr(variant, ' ')));
  const int off_by = random_below(random, 3) - 1;
  if (same(problem->operation, "fps")) {
    verify_sampling(&resolved.params, variant, &tuning, off_by);
    return;
  }
  Layer layer;
  OK(layer_from_problem(&resolved, &layer));
  const bool is_backward = same(problem->operation, "conv_backward");
  ConvCase conv = random_layer(
      random, layer.dtype, layer.in_channels, layer.out_channels, params_get(&resolved.params, "kernel"),
      (is_backward ? 64 : max_i64(params_number(&tuning, "TILE_ROWS"), 64)) + off_by);
  conv.tf32 = layer.tf32;
  conv.backward = is_backward;
  randomise_layer(&conv, random);
  j3d_conv_desc desc = conv_desc(&conv, is_backward ? NULL : variant);
  desc.weight_gradient_variant = variant;
  const ConvRun run = conv_set_up_with(&conv, &desc);
  conv_verify_run(&conv, &run, variant);
}

ON_EVERY_MACHINE(variants, every_default) {
  Random random = {1};
  j3d_manifest *manifest;
  const j3d_problem *problems;
  size_t count;
  OK(j3d_manifest_load("configs/manifests/all.yaml", &manifest));
  OK(j3d_manifest_problems(manifest, &problems, &count));

  for (size_t i = 0; i < count; i++) {
    const Variants *variants = list_variants(&problems[i], J3D_VARIANTS_REACHABLE);
    for (int j = 0; j < variants->count; j++)
      verify(&problems[i], variants->items[j], &random);
  }
  j3d_manifest_destroy(manifest);
}

/* These have the features of another machine but not its shared memory, so other defaults may apply. */
ON_FURTHER_MACHINE(variants, every_default, sm_86)
ON_FURTHER_MACHINE(variants, every_default, sm_100)

static const char *string_at(Node mapping, const char *key) {
  const char *value;
  OK(node_string(node_get(mapping, key), &value));
  return value;
}

Test(variants, every_shipped_winner) {
  Random random = {2};
  Document document;
  Node root;
  int verified = 0;
  OK(document_open_config(&document, "winners.yaml", &root));
  const Node devices = node_get(root, "devices");
  for (int i = 0; i < node_count(devices); i++) {
    const Node winners = node_get(node_at(devices, i), "winners");
    open_machine(string_at(node_at(devices, i), "target"));
    for (int j = 0; j < node_count(winners); j++, verified++) {
      const Node winner = node_at(winners, j);
      verify(&(j3d_problem){string_at(winner, "operation"), string_at(winner, "problem"), 0},
             string_at(winner, "variant"), &random);
    }
  }
  document_close(&document);
  cr_assert_gt(verified, 0);
}

/* Between them these make every tile width worth trying. */
static const j3d_problem PROBLEMS[] = {
    {"conv", "dtype=f16 in_channels=24 out_channels=12", 0},
    {"conv", "dtype=bf16 in_channels=40 out_channels=72", 0},
    {"conv", "dtype=f16 in_channels=16 out_channels=192", 0},
    {"conv", "dtype=bf16 in_channels=8 out_channels=256", 0},
    {"conv", "dtype=f32 in_channels=12 out_channels=40", 0},
    {"conv", "dtype=f16 in_channels=32", 0},
    {"conv", "dtype=f16 in_channels=4 out_channels=8", 0},
    {"conv", "dtype=tf32 in_channels=12 out_channels=20", 8192},
    {"conv_backward", "dtype=f16 in_channels=12 out_channels=24", 0},
    {"conv_backward", "dtype=tf32 in_channels=24 out_channels=12", 0},
    {"conv_backward", "dtype=bf16 in_channels=200 out_channels=136 kernel=3", 0},
    {"conv_backward", "dtype=f16 in_channels=136 out_channels=200 kernel=3", 0},
    {"fps", "", 256},
    {"fps", "", 2048},
    {"fps", "dtype=f16", 4096},
    {"fps", "", 16384},
    {"bev", "dtype=f32 channels=12", 0},
    {"bev_fused", "dtype=f32 channels=20", 0},
    {"splat", "sh_degree=1 depth=1 backward=1", 100000},
    {"splat", "convention=gsplat features=12 backward=1 absolute_gradient=1", 4000000},
};

/* Records the variant's values, as " kind:NAME=VALUE ", and tells whether any was new. */
static bool adds_a_value(Text *covered, const char *variant) {
  const size_t before = covered->length;
  for (const char *at = strchr(variant, ' '); at; at = strchr(at + 1, ' ')) {
    char value[128];
    FORMAT(value, " %.*s:%.*s ", (int)strcspn(variant, " "), variant, (int)strcspn(at + 1, " "), at + 1);
    if (!strstr(text_string(covered), value))
      text_printf(covered, "%s", value);
  }
  return covered->length > before;
}

static void expect_space_covered(const char *file, const char *covered) {
  Document document;
  Node root;
  OK(document_open_config(&document, file, &root));
  const Node kinds = node_get(root, "variants");
  for (int k = 0; k < node_count(kinds); k++) {
    const Node kind = node_at(kinds, k), axes = node_get(kind, "space");
    for (int a = 0; a < node_count(axes); a++)
      for (int v = 0; v < node_count(node_at(axes, a)); v++) {
        const char *value;
        OK(node_string(node_at(node_at(axes, a), v), &value));
        CONTAINS(covered, text_of(" %s:%s=%s ", kind.key, node_at(axes, a).key, value));
      }
  }
  document_close(&document);
}

ON_EVERY_MACHINE(variants, every_value_of_every_parameter) {
  Random random = {3};
  Text covered = {0};
  const char *shard = environment("JIT3D_TEST_SHARD");
  const long part = shard ? strtol(shard, NULL, 10) : 0,
             parts = shard && strchr(shard, '/') ? strtol(strchr(shard, '/') + 1, NULL, 10) : 0;
  cr_assert(!shard || (part >= 1 && part <= parts), "SHARD is '%s'; expected I/N", shard);
  long seen = 0;
  for (int i = 0; i < COUNT_OF(PROBLEMS); i++) {
    Variants *variants = list_variants(&PROBLEMS[i], J3D_VARIANTS_ALL);
    Random order = {i};
    while (variants->count) {
      const int pick = random_below(&order, variants->count);
      const char *variant = variants->items[pick];
      variants->items[pick] = variants->items[--variants->count];
      const bool is_new = adds_a_value(&covered, variant);
      if (parts ? seen++ % parts == part - 1 : is_new)
        verify(&PROBLEMS[i], variant, &random);
    }
  }
  if (same(machine_info().target, "sm_90a")) { /* where every variant applies */
    expect_space_covered("ops/bev.yaml", text_string(&covered));
    expect_space_covered("ops/bev_fused.yaml", text_string(&covered));
    expect_space_covered("ops/conv.yaml", text_string(&covered));
    expect_space_covered("ops/conv_backward.yaml", text_string(&covered));
    expect_space_covered("ops/fps.yaml", text_string(&covered));
    expect_space_covered("ops/splat.yaml", text_string(&covered));
  }
  text_free(&covered);
}
