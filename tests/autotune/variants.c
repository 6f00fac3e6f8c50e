/* The variants of every search space. JIT3D_TEST_SHARD=I/N turns the sample into a part of the whole. */
#include "base/document.h"
#include "ops/core/registry.h"
#include "tests/support/support.h"

/* Where the variant's work divides exactly: what it holds on the chip, or its tile. */
static int64_t edge_size(const char *variant, int64_t otherwise) {
  enum { LEAST_HELD = 256, LEAST_TILE = 64 };
  Params tuning = {0};
  OK(params_add(&tuning, "%s", variant + strcspn(variant, " ")));
  const int64_t blocks = starts_with(variant, "rounds") ? machine_info().multiprocessors
                                                        : max_i64(params_number(&tuning, "BLOCKS"), 1),
                held = blocks * params_number(&tuning, "THREADS") * params_number(&tuning, "POINTS"),
                tile = params_number(&tuning, "TILE_IN") ? LEAST_TILE : params_number(&tuning, "TILE_ROWS");
  return held ? max_i64(held, LEAST_HELD) : tile ? max_i64(tile, LEAST_TILE) : otherwise;
}

static j3d_status take_first_case(void *user, const j3d_case *each) {
  j3d_case *wanted = user;
  if (!wanted->name && same(each->problem.operation, wanted->problem.operation)) {
    wanted->name = text_of("%s", each->name);
    wanted->problem.size = each->problem.size;
  }
  return J3D_OK;
}

/* On the operation's first case. */
static void verify(const j3d_problem *problem, const char *variant, Random *random) {
  j3d_case job = {"test", NULL, *problem};
  const j3d_case_options options = {.size = sizeof options, .variant = variant};
  OK(j3d_cases("test", take_first_case, &job));
  const Operation *operation;
  OK(operation_find(problem->operation, &operation));
  job.problem.size =
      min_i64(edge_size(variant, job.problem.size) + random_below(random, 3) - 1, operation->largest_size);
  cr_expect_eq(j3d_case_run(context, &job, &options), J3D_OK, "%s %s at %d as %s: %s", problem->operation,
               problem->parameters, (int)job.problem.size, variant, j3d_last_error());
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

/* Between them these make every tile width worth trying. Other operations take their cases' problems. */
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
    {"conv", "dtype=f32 in_channels=21 out_channels=72", 0},
    {"conv_backward", "dtype=f32 in_channels=41 out_channels=72 kernel=3", 0},
    {"conv_backward", "dtype=f32 in_channels=72 out_channels=42 kernel=3", 0},
    {"conv_grouped", "dtype=bf16 in_channels=136", 0},
    {"conv_grouped", "dtype=f32 in_channels=15 out_channels=10 groups=5 kernel=7x7", 0},
    {"conv_grouped", "dtype=f16 in_channels=30 out_channels=60 groups=3", 0},
    {"conv_grouped", "dtype=bf16 in_channels=48 out_channels=144 groups=2", 0},
    {"conv_grouped_backward", "dtype=bf16 in_channels=68 out_channels=136", 0},
    {"conv_grouped_backward", "dtype=f32 in_channels=15 out_channels=10 groups=5 kernel=7x7", 0},
    {"conv_grouped_backward", "dtype=f16 in_channels=60 out_channels=54 groups=3", 0},
    {"conv_grouped_backward", "dtype=bf16 in_channels=144 out_channels=160 groups=2 kernel=3", 0},
    {"fps", "", 256},
    {"fps", "", 2048},
    {"fps", "dtype=f16", 4096},
    {"fps", "", 16384},
    {"fps_matrix", "", 256},
    {"fps_matrix", "dtype=f16", 2048},
    {"bev", "dtype=f32 channels=12", 0},
    {"bev_fused", "dtype=f32 channels=20", 0},
    {"splat", "sh_degree=1 depth=1 backward=1", 100000},
    {"splat", "convention=gsplat features=12 backward=1 absolute_gradient=1", 4000000},
};

/* Records the variant's values, as " operation:kind:NAME=VALUE ", and tells whether any was new. */
static bool adds_a_value(Text *covered, const char *operation, const char *variant) {
  const size_t before = covered->length;
  for (const char *at = strchr(variant, ' '); at; at = strchr(at + 1, ' ')) {
    char value[128];
    FORMAT(value, " %s:%.*s:%.*s ", operation, (int)strcspn(variant, " "), variant, (int)strcspn(at + 1, " "),
           at + 1);
    if (!strstr(text_string(covered), value))
      text_printf(covered, "%s", value);
  }
  return covered->length > before;
}

static void expect_space_covered(const Declaration *declaration, const char *covered) {
  const Node kinds = node_get(declaration->root, "variants");
  for (int k = 0; k < node_count(kinds); k++) {
    const Node kind = node_at(kinds, k), axes = node_get(kind, "space");
    for (int a = 0; a < node_count(axes); a++)
      for (int v = 0; v < node_count(node_at(axes, a)); v++) {
        const char *value;
        OK(node_string(node_at(node_at(axes, a), v), &value));
        CONTAINS(covered, text_of(" %s:%s:%s=%s ", declaration->name, kind.key, node_at(axes, a).key, value));
      }
  }
}

typedef struct {
  long part, parts, seen; /* with no parts, only variants that add a value are run */
  Random random;
  Text covered;
} Sweep;

static void sweep_problem(Sweep *sweep, const j3d_problem *problem, Random order) {
  Variants *variants = list_variants(problem, J3D_VARIANTS_ALL);
  while (variants->count) {
    const int pick = random_below(&order, variants->count);
    const char *variant = variants->items[pick];
    variants->items[pick] = variants->items[--variants->count];
    const bool is_new = adds_a_value(&sweep->covered, problem->operation, variant);
    if (sweep->parts ? sweep->seen++ % sweep->parts == sweep->part - 1 : is_new)
      verify(problem, variant, &sweep->random);
  }
}

static j3d_status sweep_unless_listed(void *sweep, const j3d_case *each) {
  for (int i = 0; i < COUNT_OF(PROBLEMS); i++)
    if (same(PROBLEMS[i].operation, each->problem.operation))
      return J3D_OK;
  sweep_problem(sweep, &each->problem, (Random){1});
  return J3D_OK;
}

ON_EVERY_MACHINE(variants, every_value_of_every_parameter) {
  const char *shard = environment("JIT3D_TEST_SHARD");
  Sweep sweep = {.part = shard ? strtol(shard, NULL, 10) : 0,
                 .parts = shard && strchr(shard, '/') ? strtol(strchr(shard, '/') + 1, NULL, 10) : 0,
                 .random = {3}};
  cr_assert(!shard || (sweep.part >= 1 && sweep.part <= sweep.parts), "SHARD is '%s'; expected I/N", shard);
  for (int i = 0; i < COUNT_OF(PROBLEMS); i++)
    sweep_problem(&sweep, &PROBLEMS[i], (Random){i});
  OK(j3d_cases("test", sweep_unless_listed, &sweep));

  /* Every variant applies there. */
  const Declaration *declaration;
  for (int i = 0;
       same(machine_info().target, "sm_90a") && registry_at(i, &declaration) == J3D_OK && declaration; i++)
    expect_space_covered(declaration, text_string(&sweep.covered));
  text_free(&sweep.covered);
}
