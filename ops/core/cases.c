/* Listing a declaration's cases, and running one. */
#include <stdlib.h>

#include "autotune/rig.h"
#include "ops/core/registry.h"
#include "ops/core/trial.h"

static Node set_of(const Declaration *declaration, const char *set) {
  return node_get(node_get(declaration->root, "cases"), set);
}

Node case_key(const Declaration *declaration, Node node, const char *key) {
  const Node own = node_get(node, key);
  return own.yaml ? own : node_get(set_of(declaration, "common"), key);
}

/* The tuner's set is a single case. */
static int case_count(Node set) { return same(set.key, "tune") ? set.yaml != NULL : node_count(set); }
static Node case_at(Node set, int index) { return same(set.key, "tune") ? set : node_at(set, index); }

j3d_status case_find(const Declaration *declaration, const char *set, const char *name, Node *node) {
  const Node cases = set_of(declaration, set);
  for (int i = 0; i < case_count(cases); i++)
    if (same((*node = case_at(cases, i)).key, name))
      return J3D_OK;
  return FAIL(J3D_ERROR_ARGUMENT, "%s has no %s case named %s", declaration->name, set, name);
}

/* ---- Listing ---- */

static j3d_status visit_case(const Declaration *declaration, const char *set, Node node,
                             j3d_case_visitor visit, void *user) {
  const Operation *operation = &declaration->operation;
  const Node size = case_key(declaration, node, "size");
  Params given = {0};
  char parameters[LINE_BYTES];
  j3d_case each = {set, node.key, {operation->name, parameters, operation->typical_size}};
  for (const Field *field = operation->fields; field < operation->fields + operation->field_count; field++) {
    const Node value = case_key(declaration, node, field->name);
    const char *text;
    if (value.yaml &&
        (node_string(value, &text) != J3D_OK || params_set(&given, field->name, text) != J3D_OK))
      return NODE_BLAME(value);
  }
  TRY(params_format(&given, parameters));
  if (size.yaml)
    TRY(node_integer(size, 1, operation->largest_size, &each.problem.size));
  return visit(user, &each);
}

j3d_status j3d_cases(const char *set, j3d_case_visitor visit, void *user) {
  REQUIRE_POINTER(set);
  REQUIRE_POINTER(visit);
  REQUIRE(same(set, "test") || same(set, "bench") || same(set, "tune"),
          "the set is '%s', but must be test, bench or tune", set);
  for (int i = 0;; i++) {
    const Declaration *declaration;
    TRY(registry_at(i, &declaration));
    if (!declaration)
      return J3D_OK;
    const Node cases = set_of(declaration, set);
    for (int j = 0; j < case_count(cases); j++)
      TRY(visit_case(declaration, set, case_at(cases, j), visit, user));
  }
}

/* ---- Running ---- */

static j3d_status run_case(Rig *rig, const TrialOptions *wanted, const j3d_case_options *options) {
  j3d_timing timing = {0};
  TRY(rig_open(rig, &TRIAL_SAMPLER, &wanted->sample, sizeof *wanted));
  TRY(rig_check(rig, options->variant, &timing));
  if (options->timing)
    *options->timing = timing;
  return options->timing ? rig_time(rig, options->timing) : J3D_OK;
}

j3d_status j3d_case_run(j3d_context *context, const j3d_case *which, const j3d_case_options *options) {
  j3d_case_options known;
  Problem problem;
  TRY(context_require_device(context));
  REQUIRE(which && which->set && which->name, "the case, its set or its name is NULL");
  TRY(READ_SIZED(j3d_case_options, &known, options));
  REQUIRE(!known.in_graph || !known.timing, "a case that runs from a graph is not timed");
  TrialOptions wanted = {{.problem = &problem, .context = context}, which->set, which->name, known.padded};
  TRY(problem_resolve(&which->problem, &problem, &wanted.sample.size));
  Rig rig = {.runs_in_graph = known.in_graph};
  const j3d_status status = run_case(&rig, &wanted, &known);
  rig_close(&rig);
  return status;
}
