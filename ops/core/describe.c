/* An operator's declaration as JSON, for bindings and documentation. */
#include <inttypes.h>

#include "ops/core/declaration.h"

static void put_string(Text *json, const char *string) {
  text_printf(json, "\"");
  for (; *string; string++)
    if (*string == '"' || *string == '\\')
      text_printf(json, "\\%c", *string);
    else if ((unsigned char)*string < ' ')
      text_printf(json, "\\u%04x", *string);
    else
      text_append(json, string, 1);
  text_printf(json, "\"");
}

static void put_text(Text *json, const char *key, const char *text) {
  if (!text)
    return;
  text_printf(json, ", \"%s\": ", key);
  put_string(json, text);
}

static void put_node(Text *json, const char *key, Node node) {
  const char *text;
  if (node.yaml && node_string(node, &text) == J3D_OK)
    put_text(json, key, text);
}

static void put_flag(Text *json, const char *key, bool is_set) {
  if (is_set)
    text_printf(json, ", \"%s\": true", key);
}

/* A number, a name, or a list of a function and its operands. */
static void put_term(Text *json, const Operator *op, const Term *term) {
  if (term->kind == TERM_NUMBER) {
    text_printf(json, "%" PRId64, term->value);
  } else if (term->kind == TERM_VARIABLE) {
    text_printf(json, term->value < MAX_ARGUMENTS ? "\"%s\"" : "[\"len\", \"%s\"]",
                op->arguments[term->value % MAX_ARGUMENTS].name);
  } else {
    text_printf(json, "[\"%s\"", term_spelling(term));
    for (int i = 0; i < COUNT_OF(term->operands) && term->operands[i]; i++) {
      text_printf(json, ", ");
      put_term(json, op, term->operands[i]);
    }
    text_printf(json, "]");
  }
}

static void put_formula(Text *json, const Operator *op, const char *key, const Formula *formula) {
  if (!formula->root)
    return;
  text_printf(json, ", \"%s\": ", key);
  put_term(json, op, formula->root);
}

static void put_number(Text *json, const Operator *op, const Argument *argument) {
  const Field *field = &argument->field;
  put_text(json, "expected", field->expected);
  for (int i = 0; i < field->word_count; i++)
    text_printf(json, "%s\"%s\": %" PRId64 "%s", i ? ", " : ", \"words\": {", field->words[i].text,
                field->words[i].code, i + 1 == field->word_count ? "}" : "");
  put_node(json, "default", argument_key(argument, "default"));
  put_formula(json, op, "computed_default", &argument->computed_default);
  put_formula(json, op, "length", &argument->length);
  put_flag(json, "field", argument - op->arguments < op->declaration->operation.field_count);
  put_flag(json, "extent", argument->kind == EXTENT);
  put_flag(json, "guessed", argument - op->arguments == op->growth.argument);
}

static void put_memory(Text *json, const Operator *op, const Argument *argument) {
  put_text(json, "direction",
           argument->direction == IN    ? "in"
           : argument->direction == OUT ? "out"
                                        : "inout");
  put_formula(json, op, "dtype", &argument->dtype);
  put_text(json, "dtype_text", argument->dtype.text);
  put_formula(json, op, "when", &argument->when);
  put_text(json, "when_text", argument->when.text);
  put_flag(json, "optional", argument->is_optional);
  put_flag(json, "dense", argument->is_dense);
  put_flag(json, "counted", argument->is_counted);
  put_text(json, "count", argument->count < 0 ? NULL : op->arguments[argument->count].name);
  if (argument->kind != TENSOR)
    return;
  text_printf(json, ", \"shape\": [");
  for (const Axis *axis = argument->axes; axis < argument->axes + argument->axis_count; axis++) {
    text_printf(json, "%s{\"text\": ", axis == argument->axes ? "" : ", ");
    put_string(json, axis->extent.text);
    put_formula(json, op, axis->list < 0 ? "extent" : "list", &axis->extent);
    put_formula(json, op, "when", &axis->when);
    text_printf(json, "}");
  }
  text_printf(json, "]");
}

static const char *kind_name(const Argument *argument) {
  static const char *const NUMBERS[] = {"integer", "real", "integers", "reals"};
  static const char *const OTHERS[] = {
      [TENSOR] = "tensor", [TENSOR_LIST] = "list", [BUFFER] = "buffer", [HANDLE] = "handle"};
  return is_number(argument) ? NUMBERS[argument->field.type] : OTHERS[argument->kind];
}

j3d_status j3d_op_describe(const j3d_op *op, j3d_text_visitor visit, void *user) {
  REQUIRE_POINTER(op);
  REQUIRE_POINTER(visit);
  Text json = {0};
  text_printf(&json, "{\"name\": \"%s\", \"operation\": \"%s\"", op->name, op->declaration->name);
  put_node(&json, "about", node_get(op->node, "about"));
  put_node(&json, "backward", node_get(op->node, "backward"));
  put_formula(&json, op, "no_backward_if", &op->no_backward_if);
  put_flag(&json, "on_host", op->runs_on_host);
  const Node kinds = node_get(op->declaration->root, "variants");
  text_printf(&json, ", \"variants\": [");
  for (int i = 0; i < node_count(kinds); i++) {
    text_printf(&json, "%s", i ? ", " : "");
    put_string(&json, node_at(kinds, i).key);
  }
  text_printf(&json, "], \"arguments\": [");
  FOR_EACH_ARGUMENT(argument, op) {
    text_printf(&json, "%s{\"name\": \"%s\", \"kind\": \"%s\"", argument == op->arguments ? "" : ", ",
                argument->name, kind_name(argument));
    put_node(&json, "about", argument_about(argument));
    (is_number(argument) ? put_number : put_memory)(&json, op, argument);
    text_printf(&json, "}");
  }
  text_printf(&json, "]}");
  j3d_status status = text_status(&json);
  if (status == J3D_OK)
    status = visit(user, json.data);
  text_free(&json);
  return status;
}
