#include "net/declared.h"

#include <string.h>

#include "net/passes.h"

/* An operator with this output reports an overflow there, and not to the whole context. */
static const char UNCAPPED[] = "uncapped_count";

static j3d_status parse_description(void *description, const char *text) {
  return parse_json_object("an operator's description", text, strlen(text), description);
}

j3d_status declared_find(Graph *graph, Node *node) {
  for (node->declared = graph->operators; node->declared; node->declared = node->declared->next)
    if (same(node->declared->name, node->op))
      return J3D_OK;
  Declared *declared;
  json_t *description;
  TRY(GRAPH_NEW(graph, &declared));
  TRY(j3d_op_find(node->op, &declared->op));
  TRY(j3d_op_describe(declared->op, parse_description, (void *)&description));
  TRY(graph_keep(graph, description, &description));
  declared->name = string_at(description, "name");
  declared->operation = string_at(description, "operation");
  declared->arguments = json_object_get(description, "arguments");
  declared->argument_count = (int)json_array_size(declared->arguments);
  for (int i = 0; i < declared->argument_count; i++)
    declared->argument_names[i] = string_at(json_array_get(declared->arguments, i), "name");
  declared->next = graph->operators;
  node->declared = graph->operators = declared;
  return J3D_OK;
}

static const json_t *argument_at(const Node *node, int index) {
  return json_array_get(node->declared->arguments, index);
}

static bool has(const json_t *argument, const char *key, const char *text) {
  return same(string_at(argument, key), text);
}

static j3d_status find_argument(const Node *node, const char *name, int *index) {
  for (*index = 0; *index < node->declared->argument_count; ++*index)
    if (same(node->declared->argument_names[*index], name))
      return J3D_OK;
  return FAIL(J3D_ERROR_ARGUMENT, "there is no argument `%.100s`; `jit3d ops %s` lists them", name, node->op);
}

static ValueKind kind_of(const json_t *argument) {
  return has(argument, "kind", "handle")   ? HANDLE_VALUE
         : has(argument, "kind", "buffer") ? BUFFER_VALUE
                                           : TENSOR_VALUE;
}

/* ---- Binding ---- */

static j3d_status read_integer(Graph *graph, const json_t *argument, const json_t *given, bool as_expected,
                               int64_t *integer) {
  const json_t *words = json_object_get(argument, "words"),
               *word = json_is_string(given) ? json_object_get(words, json_string_value(given)) : NULL;
  const Size *count = word ? NULL : graph_find_count(graph, given);
  if (count) {
    *integer = as_expected ? count->expected : count->value;
    return J3D_OK;
  }
  const j3d_status status = graph_evaluate(graph, word ? word : given, integer);
  return status != J3D_OK && words
             ? FAIL(J3D_ERROR_ARGUMENT, "it must be %s", string_at(argument, "expected"))
             : status;
}

static j3d_status read_real(const json_t *given, double *real) {
  REQUIRE(json_is_number(given), "expected a number");
  *real = json_number_value(given);
  return J3D_OK;
}

static j3d_status read_list(const Graph *graph, const json_t *given, bool are_reals, j3d_value *value) {
  const size_t length = json_is_array(given) ? json_array_size(given) : 1;
  REQUIRE(length <= J3D_MAX_AXES, "it has %zu entries, but may have at most %d", length, J3D_MAX_AXES);
  value->as.integers.count = (int64_t)length;
  for (size_t i = 0; i < length; i++) {
    const json_t *entry = json_is_array(given) ? json_array_get(given, i) : given;
    int64_t integer = 0;
    TRY(are_reals ? read_real(entry, &value->as.reals.at[i]) : graph_evaluate(graph, entry, &integer));
    REQUIRE(integer == (int32_t)integer, "entry %zu does not fit in 32 bits", i);
    if (!are_reals)
      value->as.integers.at[i] = (int32_t)integer;
  }
  return J3D_OK;
}

static j3d_status read_scalar(Graph *graph, const json_t *argument, const json_t *given, bool as_expected,
                              j3d_value *value) {
  REQUIRE(!json_object_get(argument, "direction"), "it is no scalar");
  value->presence = J3D_GIVEN;
  return has(argument, "kind", "integer")
             ? read_integer(graph, argument, given, as_expected, &value->as.integer)
         : has(argument, "kind", "real") ? read_real(given, &value->as.real)
                                         : read_list(graph, given, has(argument, "kind", "reals"), value);
}

static void bind_tensor(Port *port, bool as_expected, j3d_array *array) {
  Value value = *port->value;
  if (as_expected && value.count)
    value.shape[0] = value.count->expected;
  *array = (j3d_array){.dtype = value.dtype, .rank = 2, .shape = {value_rows(&value), value_columns(&value)}};
  if (!port->as_matrix) {
    array->rank = value.rank;
    memcpy(array->shape, value.shape, sizeof array->shape);
  }
  for (const Value *part = port->value; part->is_slice; part = part->parent) {
    port->strides[0] = value_columns(part->parent);
    port->strides[1] = 1;
    array->strides = port->strides;
  }
}

j3d_status declared_bind(Graph *graph, const Node *node, bool as_expected, j3d_value *arguments) {
  static j3d_handle unbuilt; /* never written */
  const char *name;
  json_t *given;
  int index;
  memset(arguments, 0, node->declared->argument_count * sizeof *arguments);
  json_object_foreach(node->with, name, given) {
    TRY(find_argument(node, name, &index));
    TRY_IN(read_scalar(graph, argument_at(node, index), given, as_expected, &arguments[index]), "`%s`", name);
    if (node->rows_each && graph_find_count(graph, given))
      arguments[index].as.integer *= node->rows_each;
  }
  for (Port *port = node->ports; port; port = port->next) {
    TRY(find_argument(node, port->argument, &port->index));
    j3d_value *argument = &arguments[port->index];
    const bool is_described = port->value->dtype || !port->is_output;
    argument->presence = is_described ? J3D_GIVEN : J3D_WANTED;
    if (port->value->kind == HANDLE_VALUE)
      argument->as.handle = &unbuilt;
    else if (port->value->dtype)
      bind_tensor(port, as_expected, &argument->as.array);
  }
  return J3D_OK;
}

/* ---- Completing a node ---- */

static bool is_a_count(const Node *node, const char *name) {
  for (int i = 0; i < node->declared->argument_count; i++)
    if (has(argument_at(node, i), "count", name))
      return true;
  return same(name, UNCAPPED);
}

static j3d_status check_port(const Node *node, Port *port) {
  TRY(find_argument(node, port->argument, &port->index));
  const json_t *argument = argument_at(node, port->index);
  REQUIRE(has(argument, "direction", port->is_output ? "out" : "in") && !has(argument, "kind", "list"),
          "`%s` cannot be under `%s`", port->argument, port->is_output ? "out" : "in");
  REQUIRE(kind_of(argument) != BUFFER_VALUE && !is_a_count(node, port->argument), "`%s` must be left out",
          port->argument);
  if (port->is_output)
    port->value->kind = kind_of(argument);
  REQUIRE(port->value->kind == kind_of(argument), "`%s` must be a %s, which '%s' is not", port->argument,
          string_at(argument, "kind"), port->value->name);
  port->value->must_be_dense |= json_is_true(json_object_get(argument, "dense"));
  return J3D_OK;
}

/* The dtype that is declared, or else that of an input which is declared alike. */
static j3d_dtype dtype_for(const Node *node, const Port *weight) {
  const json_t *formula = json_object_get(argument_at(node, weight->index), "dtype");
  if (json_is_integer(formula))
    return (j3d_dtype)json_integer_value(formula);
  for (const Port *port = node->ports; port; port = port->next)
    if (port->value->dtype && !port->value->recipe &&
        json_equal(json_object_get(argument_at(node, port->index), "dtype"), formula))
      return port->value->dtype;
  return weight->value->dtype;
}

static bool is_left_out(const Node *node, const json_t *argument) {
  const char *name = string_at(argument, "name");
  return has(argument, "direction", "out") && !node_port(node, name) && !is_a_count(node, name);
}

static j3d_status add_output(Graph *graph, Node *node, int index) {
  const json_t *argument = argument_at(node, index);
  Port port = {.argument = string_at(argument, "name"), .is_output = true, .index = index};
  TRY(graph_add_value(graph, (Value){.name = port.argument, .kind = kind_of(argument), .writer = node},
                      &port.value));
  return graph_add_port(graph, node, port);
}

static const json_t *axis_formula(const json_t *argument, size_t axis) {
  return json_object_get(json_array_get(json_object_get(argument, "shape"), axis), "extent");
}

/* Gives a counted output the new row count that its capacity names, and the node its counters. */
static j3d_status add_count(Graph *graph, Node *node, const json_t *counted) {
  const char *capacity = json_string_value(axis_formula(counted, 0));
  Size *count = capacity ? graph_find_count(graph, json_object_get(node->with, capacity)) : NULL;
  REQUIRE(count && !count->is_of_inputs && (!count->writer || count->writer == node),
          "`%s` must name a row count that nothing else gives", capacity ? capacity : "its capacity");
  count->writer = node;
  const char *const names[COUNTERS] = {string_at(counted, "count"), UNCAPPED};
  for (int counter = 0; counter < COUNTERS; counter++) {
    Port port = {.argument = names[counter], .is_output = true};
    if (node_port(node, port.argument) || find_argument(node, port.argument, &port.index) != J3D_OK)
      continue;
    TRY(graph_add_counter(graph, count, counter, &port.value));
    TRY(graph_add_port(graph, node, port));
  }
  return J3D_OK;
}

static j3d_status complete_ports(Graph *graph, Node *node) {
  for (Port *port = node->ports; port; port = port->next)
    TRY(check_port(node, port));
  for (Port *port = node->ports; port; port = port->next)
    if (port->value->recipe)
      TRY(constant_convert(graph, &port->value, dtype_for(node, port)));
  for (int i = 0; i < node->declared->argument_count; i++) {
    const json_t *argument = argument_at(node, i);
    const char *name = string_at(argument, "name");
    if (is_left_out(node, argument) && !json_object_get(argument, "optional") &&
        !json_object_get(argument, "when"))
      TRY(add_output(graph, node, i));
    if (json_object_get(argument, "count") && node_port(node, name))
      TRY(add_count(graph, node, argument));
  }
  return J3D_OK;
}

/* ---- Following row counts ---- */

/* The row count that each of the operator's integers stands for, if any. */
typedef Size *Counts[MOST_ARGUMENTS];

static Size *count_named(const Node *node, Counts counts, const json_t *formula) {
  int index;
  return json_is_string(formula) && find_argument(node, json_string_value(formula), &index) == J3D_OK
             ? counts[index]
             : NULL;
}

static bool mentions_a_count(const Node *node, Counts counts, const json_t *formula) {
  for (size_t operand = 1; operand < json_array_size(formula); operand++)
    if (mentions_a_count(node, counts, json_array_get(formula, operand)))
      return true;
  return count_named(node, counts, formula);
}

static j3d_status gather_counts(Graph *graph, const Node *node, Counts counts) {
  for (int i = 0; i < node->declared->argument_count; i++)
    counts[i] = graph_find_count(graph, json_object_get(node->with, string_at(argument_at(node, i), "name")));
  for (const Port *port = node->ports; port; port = port->next) {
    const char *rows = json_string_value(axis_formula(argument_at(node, port->index), 0));
    int index;
    if (port->is_output || port->value->kind != TENSOR_VALUE || !port->value->count)
      continue;
    REQUIRE(rows && find_argument(node, rows, &index) == J3D_OK, "`%s` cannot have a row count",
            port->argument);
    counts[index] = counts[index] ? counts[index] : port->value->count;
  }
  return J3D_OK;
}

/* An operator that knows nothing of a count may still work row by row, on all of the capacity. */
static bool heeds(const Node *node, const Size *count) {
  for (const Port *port = node->ports; port; port = port->next) {
    const Value *value = port->value;
    if ((value->count == count || value->input_count == count) &&
        (port->is_output || value->kind == HANDLE_VALUE ||
         json_object_get(argument_at(node, port->index), "counted")))
      return true;
  }
  return false;
}

static j3d_status follow_counts(Graph *graph, const Node *node) {
  Counts counts = {0};
  Size *read = NULL, *written = NULL;
  TRY(gather_counts(graph, node, counts));
  for (const Port *port = node->ports; port; port = port->next) {
    const json_t *argument = argument_at(node, port->index);
    Value *value = port->value;
    if (value->kind != TENSOR_VALUE)
      continue;
    Size *count = count_named(node, counts, axis_formula(argument, 0));
    for (size_t axis = count != NULL; axis < J3D_MAX_RANK; axis++)
      REQUIRE(!mentions_a_count(node, counts, axis_formula(argument, axis)),
              "a row count may only be the first axis of `%s`", port->argument);
    REQUIRE(port->is_output || value->count == count, "`%s` is %s, but must have the row count `%s`",
            port->argument, VALUE_TEXT(value), count ? count->name : "");
    value->count = count;
    if (count)
      *(port->is_output ? &written : &read) = count;
  }
  Value *handle = node_handle(node, true);
  if (handle) {
    handle->input_count = read;
    handle->count = written ? written : read;
  }
  for (const Port *port = node->ports; port; port = port->next)
    REQUIRE(!port->value->count || heeds(node, port->value->count),
            "the operator does not heed the row count of `%s`", port->argument);
  return J3D_OK;
}

/* ---- Inferring ---- */

j3d_status declared_infer(Graph *graph, Node *node) {
  j3d_value arguments[MOST_ARGUMENTS];
  j3d_request request = {
      .size = sizeof request, .op = node->declared->op, .values = arguments, .mode = J3D_DISPATCH_INFER};
  TRY(complete_ports(graph, node));
  TRY(declared_bind(graph, node, false, arguments));
  TRY(j3d_dispatch(NULL, &request));
  for (int i = 0; i < node->declared->argument_count; i++) /* those that only some calls have */
    if (arguments[i].presence && is_left_out(node, argument_at(node, i)))
      TRY(add_output(graph, node, i));
  for (const Port *port = node->ports; port; port = port->next) {
    const j3d_array *array = &arguments[port->index].as.array;
    if (port->value->kind != TENSOR_VALUE || port->value->dtype)
      continue;
    port->value->dtype = array->dtype;
    port->value->rank = array->rank;
    memcpy(port->value->shape, array->shape, sizeof array->shape);
    TRY(value_check_shape(port->value));
  }
  return follow_counts(graph, node);
}

typedef struct {
  Graph *graph;
  Step *step;
} Finding;

static j3d_status keep_fields(void *user, const char *fields) {
  const Finding *finding = user;
  char *copy;
  TRY(graph_allocate(finding->graph, strlen(fields) + 1, (void *)&copy));
  finding->step->problem.parameters = memcpy(copy, fields, strlen(fields) + 1);
  return J3D_OK;
}

j3d_status declared_find_problem(Graph *graph, Step *step) {
  j3d_value arguments[MOST_ARGUMENTS];
  j3d_request request = {.size = sizeof request,
                         .op = step->call.declared->op,
                         .values = arguments,
                         .mode = J3D_DISPATCH_INFER,
                         .user = &(Finding){graph, step},
                         .fields = keep_fields};
  TRY(declared_bind(graph, &step->call, true, arguments));
  TRY(j3d_dispatch(NULL, &request));
  step->problem.operation = step->call.declared->operation;
  step->problem.size = request.problem_size;
  return J3D_OK;
}
