#include "tests/support/listing.h"

const char *listing(const char *path) {
  j3d_manifest *manifest;
  const j3d_problem *problems;
  size_t count;
  Text lines = {0};
  OK(j3d_manifest_load(path, &manifest));
  OK(j3d_manifest_problems(manifest, &problems, &count));
  for (size_t i = 0; i < count; i++)
    text_printf(&lines, "%s %s @%ld\n", problems[i].operation, problems[i].parameters,
                (long)problems[i].size);
  j3d_manifest_destroy(manifest);
  return lines.data ? keep(lines.data) : "";
}

void expect_covered(const char *command, const char *name) {
  const Run run = shell("JIT3D_BACKEND=host JIT3D_RECORD=%s.yaml %s", name, command);
  cr_assert_eq(run.exit_code, 0, "%s", run.err);
  const char *ready = listing(text_of("configs/manifests/%s.yaml", name));
  const char *recorded = listing(scratch(text_of("%s.yaml", name)));
  cr_assert(*recorded);
  for (const char *line = recorded; *line; line = strchr(line, '\n') + 1)
    CONTAINS(ready, text_of("%.*s@", (int)strcspn(line, "@"), line));
}
