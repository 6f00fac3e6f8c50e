#include "cli/selftest/checks.h"

#include <stdlib.h>

#include "cli/operators.h"

/* NULL for lack of memory. */
static Check *add_check(Checks *checks, const j3d_case *each, const char *ending) {
  Check *items = realloc(checks->items, (checks->count + 1) * sizeof *items);
  if (!items)
    return NULL;
  checks->items = items;
  Check *check = &items[checks->count++];
  *check = (Check){.task = task_for(TASK_CHECK, &each->problem),
                   .as_at_size = each->problem.size,
                   .result = CHECK_PENDING};
  snprintf(check->name, sizeof check->name, "%s/%s%s%s", each->problem.operation, each->name,
           ending ? "/" : "", ending ? ending : "");
  snprintf(check->task.case_name, sizeof check->task.case_name, "%s", each->name);
  return check;
}

static j3d_status add_checks(void *user, const j3d_case *each) {
  Checks *checks = user;
  Check *check;
  const char *operation = each->problem.operation;
  const json_t *all = operators_all(),
               *kinds =
                   json_object_get(json_array_get(all, index_where(all, "operation", operation)), "variants");
  const size_t kind_count = json_array_size(kinds);
  const bool is_first =
      !checks->count || strcmp(checks->items[checks->count - 1].task.operation, operation) != 0;
  for (size_t i = 0; i == 0 || i < kind_count; i++) {
    const char *kind = kind_count > 1 ? json_string_value(json_array_get(kinds, i)) : NULL;
    if (!(check = add_check(checks, each, kind)))
      return J3D_ERROR_MEMORY;
    check->kind = kind;
  }
  if (is_first && kind_count) {
    if (!(check = add_check(checks, each, "large")))
      return J3D_ERROR_MEMORY;
    check->as_at_size = 0;
  }
  if (is_first) {
    if (!(check = add_check(checks, each, "graph")))
      return J3D_ERROR_MEMORY;
    check->task.in_graph = true;
  }
  return J3D_OK;
}

bool checks_list(Checks *checks) {
  *checks = (Checks){0};
  if (!operators_all())
    return false;
  const j3d_status status = j3d_cases("test", add_checks, checks);
  return status == J3D_ERROR_MEMORY ? FAILED("out of memory") : ok(status);
}

static j3d_status take_first_of_kind(void *user, const char *variant) {
  Check *check = user;
  const size_t length = strcspn(variant, " ");
  const bool suits =
      !check->kind || (strlen(check->kind) == length && strncmp(variant, check->kind, length) == 0);
  if (suits && !*check->task.variant)
    snprintf(check->task.variant, sizeof check->task.variant, "%s", variant);
  return J3D_OK;
}

bool check_choose_variant(Check *check, j3d_context *context) {
  const j3d_problem problem = {check->task.operation, check->task.parameters, check->as_at_size};
  return ok(j3d_variants(context, &problem, J3D_VARIANTS_DEFAULT, take_first_of_kind, check)) &&
         (*check->task.variant ||
          ok(j3d_variants(context, &problem, J3D_VARIANTS_ALL, take_first_of_kind, check)));
}
