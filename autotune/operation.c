#include "autotune/operation.h"

#include <inttypes.h>

#include "base/spelling.h"

/* Each value has one spelling, so that each problem has one text. */
static bool accepts(const Operation *operation, int index, const char *value) {
  if (!operation->declared)
    return operation->fields[index].accepts(value);
  const DeclaredField *field = &operation->declared[index];
  for (int i = 0; i < field->value_count; i++)
    if (same(field->values[i], value))
      return true;
  int64_t number;
  char plain[WORD_BYTES];
  return !field->value_count && parse_integer(value, &number) && FORMAT(plain, "%" PRId64, number) &&
         same(plain, value) && number >= field->least && number <= field->most;
}

j3d_status problem_check_field(const Operation *operation, const char *name, const char *value) {
  for (int i = 0; i < operation->field_count; i++) {
    const ProblemField *field = &operation->fields[i];
    if (same(field->name, name)) {
      REQUIRE(accepts(operation, i, value), "%s is %s, but must be %s", name, value, field->expected);
      return J3D_OK;
    }
  }
  Text known = {0};
  for (int i = 0; i < operation->field_count; i++)
    text_printf(&known, " %s", operation->fields[i].name);
  set_message("%s has no parameter %s; it has%s", operation->name, name, text_string(&known));
  suggest_nearest(name, text_string(&known));
  text_free(&known);
  return J3D_ERROR_ARGUMENT;
}

j3d_status problem_make(const Operation *operation, const Params *given, Problem *problem) {
  for (int i = 0; i < given->count; i++)
    TRY(problem_check_field(operation, given->items[i].name, given->items[i].value));
  problem->operation = operation;
  problem->params.count = 0;
  for (int i = 0; i < operation->field_count; i++) {
    const ProblemField *field = &operation->fields[i];
    const char *value = params_get(given, field->name);
    REQUIRE(value || field->fallback, "%s needs %s: %s", operation->name, field->name, field->expected);
    if (!value && !operation->declared)
      value = params_get(&problem->params, field->fallback);
    TRY(params_set(&problem->params, field->name, value ? value : field->fallback));
  }
  return params_format(&problem->params, problem->text);
}
