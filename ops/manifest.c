/* Manifests: the problems that an application will meet. docs/tuning.md has the format. */
#include <stdlib.h>

#include "base/document.h"
#include "ops/registry.h"

enum { MANIFEST_VERSION = 1, MAX_PROBLEMS = 10000 };

struct j3d_manifest {
  size_t count;
  j3d_problem problems[MAX_PROBLEMS];
  char parameters[MAX_PROBLEMS][LINE_BYTES]; /* pages that are never touched cost nothing */
};

typedef struct {
  j3d_manifest *manifest;
  Node entry;
  const Operation *operation;
  Params params;
  int64_t size;
} Expansion;

static j3d_status add_problem(Expansion *expansion) {
  j3d_manifest *manifest = expansion->manifest;
  Problem problem;
  if (manifest->count == MAX_PROBLEMS)
    return NODE_FAIL(expansion->entry, "the lists expand to more than %d problems", MAX_PROBLEMS);
  if (problem_make(expansion->operation, &expansion->params, &problem) != J3D_OK)
    return NODE_BLAME(expansion->entry);
  char *parameters = manifest->parameters[manifest->count];
  format_into(parameters, LINE_BYTES, "%s", problem.text);
  manifest->problems[manifest->count++] =
      (j3d_problem){expansion->operation->name, parameters, expansion->size};
  return J3D_OK;
}

static j3d_status take_value(Expansion *expansion, Node item) {
  const char *value;
  if (same(item.key, "operation"))
    return J3D_OK;
  if (same(item.key, "size"))
    return node_integer(item, 1, expansion->operation->largest_size, &expansion->size);
  TRY(node_string(item, &value));
  if (problem_check_field(expansion->operation, item.key, value) != J3D_OK ||
      params_set(&expansion->params, item.key, value) != J3D_OK)
    return NODE_BLAME(item);
  return J3D_OK;
}

/* Every combination of the values of the keys from `index` on. */
static j3d_status expand(Expansion *expansion, int index) {
  if (index == node_count(expansion->entry))
    return add_problem(expansion);
  const Node values = node_at(expansion->entry, index);
  if (values.yaml->type == YAML_MAPPING_NODE || node_count(values) == 0)
    return NODE_FAIL(values, "expected a value or a list of values");
  for (int i = 0; i < node_count(values); i++) {
    TRY(take_value(expansion, node_at(values, i)));
    TRY(expand(expansion, index + 1));
  }
  return J3D_OK;
}

static j3d_status read_manifest(Node root, j3d_manifest *manifest) {
  const Node version = node_get(root, "version"), entries = node_get(root, "problems");
  int64_t number = MANIFEST_VERSION;
  if (version.yaml)
    TRY(node_integer(version, 1, INT32_MAX, &number));
  if (number > MANIFEST_VERSION)
    return NODE_FAIL(version, "version %d is newer than this jit3d reads; upgrade it", (int)number);
  TRY(node_check_mapping(root, "version, problems"));
  if (!entries.yaml)
    return NODE_FAIL(entries, "the key is missing");
  TRY(node_check_list(entries));
  for (int i = 0; i < node_count(entries); i++) {
    Expansion expansion = {.manifest = manifest, .entry = node_at(entries, i)};
    const Node operation = node_get(expansion.entry, "operation");
    const char *name;
    TRY(node_check_mapping(expansion.entry, NULL));
    TRY(node_string(operation, &name));
    if (operation_find(name, &expansion.operation) != J3D_OK)
      return NODE_BLAME(operation);
    expansion.size = expansion.operation->typical_size;
    TRY(expand(&expansion, 0));
  }
  return J3D_OK;
}

j3d_status j3d_manifest_load(const char *path, j3d_manifest **manifest) {
  REQUIRE_POINTER(path);
  REQUIRE_POINTER(manifest);
  *manifest = calloc(1, sizeof **manifest);
  if (!*manifest)
    return OUT_OF_MEMORY();
  Document document;
  Node root;
  j3d_status status = document_open_file(&document, path, &root);
  if (status == J3D_OK)
    status = read_manifest(root, *manifest);
  document_close(&document);
  if (status != J3D_OK) {
    free(*manifest);
    *manifest = NULL;
  }
  return status;
}

void j3d_manifest_destroy(j3d_manifest *manifest) { free(manifest); }

j3d_status j3d_manifest_problems(const j3d_manifest *manifest, const j3d_problem **problems, size_t *count) {
  REQUIRE_POINTER(manifest);
  REQUIRE_POINTER(problems);
  REQUIRE_POINTER(count);
  *problems = manifest->problems;
  *count = manifest->count;
  return J3D_OK;
}
