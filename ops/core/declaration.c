#include "ops/core/declaration.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static j3d_status check_default(const Operation *operation, const Field *field, Node place) {
  for (const Field *earlier = operation->fields; earlier < field; earlier++)
    if (same(earlier->name, field->fallback))
      return J3D_OK;
  return problem_check_field(operation, field->name, field->fallback) == J3D_OK ? J3D_OK : NODE_BLAME(place);
}

static j3d_status read_field(Declaration *declaration, Node node) {
  Operation *operation = &declaration->operation;
  if (operation->field_count == MAX_FIELDS)
    return NODE_FAIL(node, "a problem may have %d fields at most", MAX_FIELDS);
  if (!is_plain_name(node.key) || same(node.key, "size") || same(node.key, "operation"))
    return NODE_FAIL(node, "a field's name is up to 31 of a-z, 0-9 and _, begins with a letter, and is "
                           "neither size nor operation");
  TRY(node_check_mapping(node, "values, range, length, default, hide_default, parameter, about"));
  Field *field = &operation->fields[operation->field_count++];
  field->name = node.key;
  TRY(field_read(node, field));
  TRY(node_flag(node_get(node, "hide_default"), &field->hides_default));
  for (const Field *earlier = operation->fields; field->parameter && earlier < field; earlier++)
    if (earlier->parameter && same(earlier->parameter, field->parameter))
      return NODE_FAIL(node_get(node, "parameter"), "%s is set by %s already", field->parameter,
                       earlier->name);
  declaration->problem_bytes += field_bytes(field);
  return field->fallback ? check_default(operation, field, node_get(node, "default")) : J3D_OK;
}

static j3d_status read_size(Node node, int64_t most, int64_t *size) {
  return node.yaml ? node_integer(node, 1, most, size) : J3D_OK;
}

static j3d_status read_sizes(Declaration *declaration, Node sizes) {
  enum { TYPICAL_SIZE = 1 << 16 };
  Operation *operation = &declaration->operation;
  if (sizes.yaml)
    TRY(node_check_mapping(sizes, "typical, largest, least"));
  operation->largest_size = operation->largest_size ? operation->largest_size : INT32_MAX;
  TRY(read_size(node_get(sizes, "largest"), INT32_MAX, &operation->largest_size));
  operation->typical_size =
      min_i64(operation->typical_size ? operation->typical_size : TYPICAL_SIZE, operation->largest_size);
  TRY(read_size(node_get(sizes, "typical"), operation->largest_size, &operation->typical_size));
  return read_size(node_get(sizes, "least"), operation->largest_size, &declaration->least_size);
}

static j3d_status read_operator(Declaration *declaration, Node node) {
  if (declaration->operator_count == MAX_OPERATORS)
    return NODE_FAIL(node, "an operation may have %d operators at most", MAX_OPERATORS);
  if (!is_plain_name(node.key))
    return NODE_FAIL(node, "an operator's name is up to 31 of a-z, 0-9 and _, and begins with a letter");
  TRY(node_check_mapping(node, "about, arguments, size, backward, no_backward_if, on_host"));
  Operator *op = &declaration->operators[declaration->operator_count++];
  *op = (Operator){.name = node.key, .declaration = declaration, .node = node, .growth.argument = -1};
  TRY(arguments_read(declaration, op));
  TRY(formula_read(declaration, op, node_get(node, "no_backward_if"), &op->no_backward_if));
  TRY(node_flag(node_get(node, "on_host"), &op->runs_on_host));
  const Node size = node_get(node, "size");
  if (!size.yaml && node_get(declaration->root, "variants").yaml)
    return NODE_FAIL(size, "an operation with variants needs a size to choose one by");
  return formula_read(declaration, op, size, &op->size);
}

/* The entries of an optional mapping. */
static j3d_status read_each(Declaration *declaration, const char *key,
                            j3d_status (*read)(Declaration *declaration, Node node)) {
  const Node mapping = node_get(declaration->root, key);
  if (mapping.yaml)
    TRY(node_check_mapping(mapping, NULL));
  for (int i = 0; i < node_count(mapping); i++)
    TRY(read(declaration, node_at(mapping, i)));
  return J3D_OK;
}

static j3d_status check_cases(const Declaration *declaration) {
  const Node cases = node_get(declaration->root, "cases");
  if (!cases.yaml)
    return J3D_OK;
  if (!declaration->operator_count)
    return NODE_FAIL(cases, "cases need `operators` to run");
  TRY(node_check_mapping(cases, "common, special, tune, test, bench"));
  for (int i = 0; i < node_count(cases); i++) {
    const Node set = node_at(cases, i);
    TRY(node_check_mapping(set, NULL));
    for (int j = 0; (same(set.key, "test") || same(set.key, "bench")) && j < node_count(set); j++)
      TRY(node_check_mapping(node_at(set, j), NULL));
  }
  return J3D_OK;
}

j3d_status declaration_read(Declaration *declaration) {
  declaration->operation.name = declaration->name;
  TRY(document_parse(&declaration->document, KEYS_AS_TYPED, &declaration->root));
  TRY(node_check_mapping(declaration->root, DECLARATION_KEYS));
  declaration->operation.declared = declaration->root;
  TRY(read_each(declaration, "fields", read_field));
  TRY(read_sizes(declaration, node_get(declaration->root, "sizes")));
  TRY(read_each(declaration, "operators", read_operator));
  return check_cases(declaration);
}

void declaration_close(Declaration *declaration) {
  for (int i = 0; i < declaration->operator_count; i++)
    free(declaration->operators[i].arguments);
  document_close(&declaration->document);
}
