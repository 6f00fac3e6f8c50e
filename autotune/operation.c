#include "autotune/operation.h"

#include <string.h>

#include "base/spelling.h"

/* Each value has one spelling, so that each problem has one text. */
static bool accepts(const Field *field, const char *text, Scalar *value) {
  return *text && field_parse(field, text, value) && field_allows(field, value) &&
         same(FIELD_TEXT(field, value), text);
}

j3d_status problem_check_field(const Operation *operation, const char *name, const char *value) {
  for (const Field *field = operation->fields; field < operation->fields + operation->field_count; field++)
    if (same(field->name, name)) {
      REQUIRE(accepts(field, value, &(Scalar){0}), "%s is %s, but must be %s", name, value, field->expected);
      return J3D_OK;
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
  char *place = memset(problem->values, 0, sizeof problem->values);
  for (const Field *field = operation->fields; field < operation->fields + operation->field_count; field++) {
    const char *text = params_get(given, field->name);
    Scalar value;
    REQUIRE(text || field->fallback, "%s needs %s: %s", operation->name, field->name, field->expected);
    if (!text) /* a default is a value, or the name of an earlier field */
      text = accepts(field, field->fallback, &value) ? field->fallback
                                                     : params_get(&problem->params, field->fallback);
    REQUIRE(accepts(field, text, &value), "%s is %s, but must be %s", field->name, text, field->expected);
    TRY(params_set(&problem->params, field->name, text));
    place = mempcpy(place, &value, field_bytes(field));
  }
  const Params spelled = problem_spelled(problem);
  return params_format(&spelled, problem->text);
}

Params problem_spelled(const Problem *problem) {
  Params spelled = {0};
  for (int i = 0; i < problem->params.count; i++) {
    const Field *field = &problem->operation->fields[i];
    if (!field->hides_default || !field->fallback || !same(problem->params.items[i].value, field->fallback))
      spelled.items[spelled.count++] = problem->params.items[i];
  }
  return spelled;
}

j3d_status problem_add_parameters(const Problem *problem, Request *request) {
  for (int i = 0; i < problem->params.count; i++) {
    const char *parameter = problem->operation->fields[i].parameter;
    if (parameter)
      TRY(params_add(&request->params, "%s=%s", parameter, problem->params.items[i].value));
  }
  return J3D_OK;
}
