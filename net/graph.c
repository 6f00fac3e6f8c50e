#include "net/graph.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/expression.h"
#include "base/spelling.h"

struct Block {
  Block *next;
  max_align_t content[];
};

void graph_close(Graph *graph) {
  for (Block *block = graph->blocks, *next; block; block = next) {
    next = block->next;
    free(block);
  }
  json_decref(graph->kept);
}

j3d_status graph_allocate(Graph *graph, size_t bytes, void *pointer) {
  Block *block = calloc(1, sizeof *block + bytes);
  if (!block)
    return OUT_OF_MEMORY();
  block->next = graph->blocks;
  graph->blocks = block;
  *(void **)pointer = block->content;
  return J3D_OK;
}

j3d_status graph_keep(Graph *graph, json_t *json, json_t **kept) {
  if (!graph->kept)
    graph->kept = json_array();
  *kept = json;
  return json_array_append_new(graph->kept, json) ? OUT_OF_MEMORY() : J3D_OK;
}

j3d_status graph_add_value(Graph *graph, Value value, Value **added) {
  TRY(GRAPH_NEW(graph, added));
  **added = value;
  *(graph->last_value ? &graph->last_value->next : &graph->values) = *added;
  graph->last_value = *added;
  return J3D_OK;
}

j3d_status graph_add_view(Graph *graph, Value *parent, int rank, const int64_t *shape, Value **view) {
  Value value = {
      .name = parent->name, .dtype = parent->dtype, .rank = rank, .count = parent->count, .parent = parent};
  for (int axis = 0; axis < rank; axis++)
    value.shape[axis] = shape[axis];
  return graph_add_value(graph, value, view);
}

j3d_status graph_add_counter(Graph *graph, const Size *size, int counter, Value **view) {
  TRY(graph_add_view(graph, graph->counters, 0, NULL, view));
  (*view)->offset = ((size - graph->sizes) * COUNTERS + counter) * sizeof(int32_t);
  return J3D_OK;
}

j3d_status graph_add_port(Graph *graph, Node *node, Port port) {
  Port *added;
  TRY(GRAPH_NEW(graph, &added));
  *added = port;
  added->next = node->ports;
  node->ports = added;
  return J3D_OK;
}

void graph_append_step(Graph *graph, Step *step) {
  *(graph->last_step ? &graph->last_step->next : &graph->steps) = step;
  graph->last_step = step;
  graph->step_count++;
  for (Port *port = step->call.ports; port; port = port->next)
    if (port->is_output)
      port->value->step = step;
}

/* ---- Sizes ---- */

Size *graph_find_count(Graph *graph, const json_t *name) {
  for (Size *size = graph->sizes; json_is_string(name) && size < graph->sizes + graph->size_count; size++)
    if (size->is_count && same(size->name, json_string_value(name)))
      return size;
  return NULL;
}

static j3d_status resolve_parameter(const void *scope, const char *function, const char *word, Term *term) {
  const Graph *graph = scope;
  for (const Size *size = graph->sizes; !function && size < graph->sizes + graph->size_count; size++)
    if (same(size->name, word)) {
      REQUIRE(!size->is_count, "the row count `%s` cannot stand here", word);
      *term = (Term){.kind = TERM_NUMBER, .value = size->value};
      return J3D_OK;
    }
  return FAIL(J3D_ERROR_ARGUMENT, "`%s` is not among the `sizes`", word);
}

j3d_status graph_evaluate(const Graph *graph, const json_t *given, int64_t *value) {
  *value = json_is_true(given) ? 1 : json_integer_value(given);
  if (json_is_integer(given) || json_is_boolean(given))
    return J3D_OK;
  REQUIRE(json_is_string(given), "expected an integer");
  Term terms[128];
  const Term *root;
  Compilation compilation = {terms, 0, COUNT_OF(terms), resolve_parameter, graph};
  TRY(expression_compile(&compilation, json_string_value(given), &root));
  return term_evaluate(root, value, value); /* it has no variables */
}

/* ---- Nodes ---- */

Port *node_port(const Node *node, const char *argument) {
  Port *port = node->ports;
  while (port && !same(port->argument, argument))
    port = port->next;
  return port;
}

Value *node_value(const Node *node, const char *argument) {
  const Port *port = node_port(node, argument);
  return port ? port->value : NULL;
}

Value *node_handle(const Node *node, bool is_output) {
  for (const Port *port = node->ports; port; port = port->next)
    if (port->value->kind == HANDLE_VALUE && port->is_output == is_output)
      return port->value;
  return NULL;
}

j3d_status node_set(Node *node, const char *key, json_t *value) {
  return json_object_set_new(node->with, key, value) ? OUT_OF_MEMORY() : J3D_OK;
}

/* ---- Values ---- */

int64_t value_columns(const Value *value) { return value->rank > 1 ? value->shape[value->rank - 1] : 1; }

int64_t value_rows(const Value *value) {
  int64_t rows = 1;
  for (int axis = 0; axis < value->rank - (value->rank > 1); axis++)
    rows *= value->shape[axis];
  return rows;
}

size_t value_bytes(const Value *value) {
  return value->kind == TENSOR_VALUE
             ? value_rows(value) * value_columns(value) * j3d_dtype_bytes(value->dtype)
             : value->bytes;
}

Value *value_root(Value *value) {
  while (value->parent)
    value = value->parent;
  return value;
}

j3d_status value_check_shape(const Value *value) {
  int64_t bytes = (int64_t)j3d_dtype_bytes(value->dtype);
  for (int axis = 0; axis < value->rank; axis++) {
    REQUIRE(value->shape[axis] > 0, "'%s' would be %s, which is empty", value->name, VALUE_TEXT(value));
    REQUIRE(!__builtin_mul_overflow(bytes, value->shape[axis], &bytes) && bytes <= (int64_t)1 << 40,
            "'%s' would be %s, which is too large", value->name, VALUE_TEXT(value));
  }
  return J3D_OK;
}

const char *value_format(const Value *value, char text[256]) {
  format_into(text, 256, "%s [", j3d_dtype_name(value->dtype));
  for (int axis = 0; axis < value->rank; axis++)
    if (axis == 0 && value->count)
      format_into(text + strlen(text), 256 - strlen(text), "%.60s", value->count->name);
    else
      format_into(text + strlen(text), 256 - strlen(text), "%s%" PRId64, axis ? ", " : "",
                  value->shape[axis]);
  format_into(text + strlen(text), 256 - strlen(text), "]");
  return text;
}

/* ---- JSON ---- */

bool is_among(const char *text, const char *words) {
  for (size_t length; *words; words += length + (words[length] == ' ')) {
    length = strcspn(words, " ");
    if (strlen(text) == length && starts_with(words, text))
      return true;
  }
  return false;
}

j3d_status check_keys(json_t *object, const char *known) {
  const char *key;
  json_t *value;
  REQUIRE(json_is_object(object), "expected a JSON object");
  json_object_foreach(object, key, value) {
    if (is_among(key, known))
      continue;
    set_message("unknown key `%.100s`; the known ones are: %s", key, *known ? known : "none");
    suggest_nearest(key, known);
    return J3D_ERROR_ARGUMENT;
  }
  return J3D_OK;
}
