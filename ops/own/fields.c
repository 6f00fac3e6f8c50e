/* The `fields` of an application's space: what sets one of its problems apart from another. */
#include <inttypes.h>
#include <string.h>

#include "autotune/space.h"
#include "base/spelling.h"
#include "ops/own/own.h"

static bool is_lower_case_word(const char *word) {
  const size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789_");
  return length && length < WORD_BYTES && !word[length];
}

bool own_is_name(const char *name) { return is_lower_case_word(name) && *name >= 'a'; }

static j3d_status read_values(Node list, DeclaredField *field) {
  TRY(node_check_list(list));
  field->value_count = node_count(list);
  if (field->value_count < 1 || field->value_count > MAX_FIELD_VALUES)
    return NODE_FAIL(list, "expected 1 to %d values", MAX_FIELD_VALUES);
  FORMAT(field->expected, "one of");
  for (int i = 0; i < field->value_count; i++) {
    const char *value;
    TRY(node_string(node_at(list, i), &value));
    if (!is_lower_case_word(value))
      return NODE_FAIL(node_at(list, i), "'%s' is not up to 31 of a-z, 0-9 and _", value);
    FORMAT(field->values[i], "%s", value);
    int64_t number; /* as a manifest will spell it */
    if (parse_typed_integer(value, &number))
      FORMAT(field->values[i], "%" PRId64, number);
    const size_t used = strlen(field->expected);
    format_into(field->expected + used, sizeof field->expected - used, " %s", field->values[i]);
  }
  return J3D_OK;
}

static j3d_status read_range(Node range, DeclaredField *field) {
  TRY(node_check_list(range));
  if (node_count(range) != 2)
    return NODE_FAIL(range, "expected [least, most]");
  TRY(node_integer(node_at(range, 0), INT32_MIN, INT32_MAX, &field->least));
  TRY(node_integer(node_at(range, 1), field->least, INT32_MAX, &field->most));
  FORMAT(field->expected, "from %" PRId64 " to %" PRId64, field->least, field->most);
  return J3D_OK;
}

static j3d_status read_optional(Node node, char word[WORD_BYTES]) {
  const char *value = "";
  if (node.yaml)
    TRY(node_string(node, &value));
  return format_into(word, WORD_BYTES, "%s", value) ? J3D_OK : NODE_FAIL(node, "'%s' is too long", value);
}

static j3d_status read_field(Node node, OwnOperation *own) {
  const int index = own->operation.field_count;
  const Node values = node_get(node, "values"), range = node_get(node, "range"),
             fallback = node_get(node, "default"), parameter = node_get(node, "parameter");
  if (index == MAX_FIELDS)
    return NODE_FAIL(node, "a problem may have %d fields at most", MAX_FIELDS);
  if (!own_is_name(node.key) || same(node.key, "size") || same(node.key, "operation"))
    return NODE_FAIL(node, "a field's name is up to 31 of a-z, 0-9 and _, begins with a letter, and is "
                           "neither size nor operation");
  TRY(node_check_mapping(node, "values, range, default, parameter"));
  if (!values.yaml == !range.yaml)
    return NODE_FAIL(node, "expected either `values` or `range`");

  DeclaredField *field = &own->declared[index];
  FORMAT(field->name, "%s", node.key);
  TRY(values.yaml ? read_values(values, field) : read_range(range, field));
  TRY(read_optional(fallback, field->fallback));
  TRY(read_optional(parameter, field->parameter));
  for (int i = 0; i < index && *field->parameter; i++)
    if (same(own->declared[i].parameter, field->parameter))
      return NODE_FAIL(parameter, "%s is set by %s already", field->parameter, own->declared[i].name);
  own->fields[own->operation.field_count++] = (ProblemField){
      .name = field->name, .expected = field->expected, .fallback = fallback.yaml ? field->fallback : NULL};
  if (fallback.yaml && problem_check_field(&own->operation, field->name, field->fallback) != J3D_OK)
    return NODE_BLAME(fallback);
  return J3D_OK;
}

j3d_status own_read_fields(OwnOperation *own) {
  Space space;
  j3d_status status = space_open(&space, &(Problem){.operation = &own->operation});
  if (status == J3D_OK) {
    const Node fields = node_get(space.root, "fields");
    status = fields.yaml ? node_check_mapping(fields, NULL) : J3D_OK;
    for (int i = 0; status == J3D_OK && i < node_count(fields); i++)
      status = read_field(node_at(fields, i), own);
  }
  space_close(&space);
  return status;
}
