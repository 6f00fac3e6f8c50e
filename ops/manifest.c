/* The public calls of manifests. */
#include <stdlib.h>

#include "autotune/manifest.h"
#include "base/spelling.h"
#include "ops/core/registry.h"

struct j3d_manifest {
  size_t count;
  j3d_problem problems[MANIFEST_MAX_PROBLEMS];
  char parameters[MANIFEST_MAX_PROBLEMS][LINE_BYTES]; /* pages that are never touched cost nothing */
};

static j3d_status add_once(void *user, const Problem *problem, int64_t size) {
  j3d_manifest *manifest = user;
  char *parameters = manifest->parameters[manifest->count];
  const j3d_problem added = {problem->operation->name, parameters,
                             size ? size : problem->operation->typical_size};
  for (const j3d_problem *other = manifest->problems; other < manifest->problems + manifest->count; other++)
    if (other->size == added.size && other->operation == added.operation &&
        same(other->parameters, problem->text))
      return J3D_OK;
  format_into(parameters, LINE_BYTES, "%s", problem->text);
  manifest->problems[manifest->count++] = added;
  return J3D_OK;
}

static j3d_status find_operation(Node name, const Operation **operation) {
  const char *typed;
  char lowered[LINE_BYTES];
  TRY(node_string(name, &typed));
  FORMAT(lowered, "%s", typed);
  make_lower_case(lowered);
  return operation_find(lowered, operation) == J3D_OK ? J3D_OK : NODE_BLAME(name);
}

static j3d_status read_manifest(Node root, j3d_manifest *manifest) {
  Node entries, names;
  TRY(manifest_entries(root, &entries));
  for (int i = 0, total = 0; i < node_count(entries); i++) {
    TRY(manifest_operations(node_at(entries, i), &names));
    for (int j = 0; j < node_count(names); j++) {
      const Operation *operation;
      TRY(find_operation(node_at(names, j), &operation));
      TRY(manifest_expand(node_at(entries, i), operation, &total, add_once, manifest));
    }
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
  j3d_status status = document_open_file(&document, path, MANIFEST_MAX_BYTES, KEYS_IN_LOWER_CASE, &root);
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
