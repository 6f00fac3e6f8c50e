/* The nodes on rows and on shapes: what each takes, and the shape of what it gives. */
#include <inttypes.h>
#include <string.h>

#include "net/passes.h"

/* `output` starts as a copy of the node's `input`, if it has one. */
typedef j3d_status Rule(Graph *graph, const Node *node, Value *output);

static j3d_status read_integer(const Graph *graph, const Node *node, const char *key, int64_t *value) {
  TRY_IN(graph_evaluate(graph, json_object_get(node->with, key), value), "`%s`", key);
  return J3D_OK;
}

static void set_columns(Value *value, int64_t columns) {
  value->shape[0] = value->rank ? value->shape[0] : 1;
  value->rank = value->rank < 2 ? 2 : value->rank;
  value->shape[value->rank - 1] = columns;
}

static bool have_the_same_rows(const Value *a, const Value *b) {
  return value_rows(a) == value_rows(b) && a->count == b->count;
}

/* ---- Arithmetic ---- */

static j3d_status check_factor(const Node *node, const char *argument, int64_t columns) {
  const Value *value = node_value(node, argument);
  const Weight *weight = value && value->recipe ? value->recipe->weight : NULL;
  REQUIRE(!value ||
              (weight && is_float(value->dtype) && (weight->elements == 1 || weight->elements == columns)),
          "`%s` must be a floating-point weight with 1 or %" PRId64 " elements", argument, columns);
  return J3D_OK;
}

static j3d_status on_floats(Graph *graph, const Node *node, Value *output) {
  (void)graph;
  REQUIRE(is_float(output->dtype), "`input` is %s, but must be floating-point", VALUE_TEXT(output));
  TRY(check_factor(node, "scale", value_columns(output)));
  return check_factor(node, "bias", value_columns(output));
}

static j3d_status activation(Graph *graph, const Node *node, Value *output) {
  REQUIRE(*string_at(node->with, "function"), "it needs a `function`");
  return on_floats(graph, node, output);
}

static j3d_status binary(Graph *graph, const Node *node, Value *output) {
  Port *port = node_port(node, "other");
  TRY(constant_convert(graph, &port->value, output->dtype));
  const Value *other = port->value;
  REQUIRE(other->dtype == output->dtype && have_the_same_rows(other, output) &&
              (value_columns(other) == 1 || value_columns(other) == value_columns(output)),
          "`input` is %s, but `other` is %s", VALUE_TEXT(output), VALUE_TEXT(other));
  return on_floats(graph, node, output);
}

static j3d_status linear(Graph *graph, const Node *node, Value *output) {
  Port *port = node_port(node, "weight");
  TRY(constant_convert(graph, &port->value, output->dtype));
  Value *weight = port->value;
  REQUIRE(weight->rank == 2 && weight->shape[1] == value_columns(output), "`input` is %s, but `weight` is %s",
          VALUE_TEXT(output), VALUE_TEXT(weight));
  REQUIRE(!weight->count, "`weight` cannot have a row count");
  weight->must_be_dense = true;
  set_columns(output, weight->shape[0]);
  return on_floats(graph, node, output);
}

/* ---- Moving elements ---- */

static j3d_status cast(Graph *graph, const Node *node, Value *output) {
  (void)graph;
  REQUIRE(is_among(string_at(node->with, "dtype"), "f16 bf16 f32 i32 i64"),
          "`dtype` must be f16, bf16, f32, i32 or i64");
  return j3d_dtype_parse(string_at(node->with, "dtype"), &output->dtype);
}

static j3d_status concat(Graph *graph, const Node *node, Value *output) {
  (void)graph;
  int64_t columns = 0;
  for (const Port *port = node->ports; port; port = port->next) {
    if (port->is_output)
      continue;
    REQUIRE(port->value->dtype == output->dtype && have_the_same_rows(port->value, output),
            "%s cannot go beside %s", VALUE_TEXT(port->value), VALUE_TEXT(output));
    columns += value_columns(port->value);
  }
  set_columns(output, columns);
  return J3D_OK;
}

static j3d_status columns(Graph *graph, const Node *node, Value *output) {
  (void)graph;
  const json_t *indices = json_object_get(node->with, "indices");
  REQUIRE(json_array_size(indices), "`indices` must be a list of columns");
  for (size_t i = 0; i < json_array_size(indices); i++) {
    const json_t *index = json_array_get(indices, i);
    REQUIRE(json_is_integer(index) && json_integer_value(index) >= 0 &&
                json_integer_value(index) < value_columns(output),
            "entry %zu of `indices` is no column of %s", i, VALUE_TEXT(output));
  }
  set_columns(output, (int64_t)json_array_size(indices));
  return J3D_OK;
}

static j3d_status reduce_columns(Graph *graph, const Node *node, Value *output) {
  int64_t group;
  TRY(read_integer(graph, node, "group", &group));
  REQUIRE(group > 0 && value_columns(output) % group == 0, "the columns of %s do not make groups of %" PRId64,
          VALUE_TEXT(output), group);
  set_columns(output, value_columns(output) / group);
  return J3D_OK;
}

static j3d_status argmax_columns(Graph *graph, const Node *node, Value *output) {
  output->dtype = J3D_I64;
  return reduce_columns(graph, node, output);
}

static j3d_status gather_rows(Graph *graph, const Node *node, Value *output) {
  (void)graph;
  const Value *indices = node_value(node, "indices");
  REQUIRE(output->rank == 1 || output->rank == 2, "`input` is %s, but must have one or two axes",
          VALUE_TEXT(output));
  REQUIRE(indices->dtype == J3D_I32 && indices->rank <= 2 && value_columns(indices) == 1,
          "`indices` is %s, but must be one column of i32", VALUE_TEXT(indices));
  output->shape[0] = value_rows(indices);
  output->count = indices->count;
  return J3D_OK;
}

static j3d_status row_samples(Graph *graph, const Node *node, Value *output) {
  Size *count = graph_find_count(graph, json_object_get(node->with, "rows"));
  REQUIRE(!is_float(output->dtype) && output->rank == 1 && !output->count,
          "`ends` is %s, but must be a vector of integers, of a fixed length", VALUE_TEXT(output));
  REQUIRE(count && (count->is_of_inputs || count->writer),
          "`rows` must name the row count of an input or of an earlier node");
  output->dtype = J3D_I32;
  output->shape[0] = count->value;
  output->count = count;
  return J3D_OK;
}

/* ---- Shapes ---- */

static j3d_status reshape(Graph *graph, const Node *node, Value *output) {
  const json_t *shape = json_object_get(node->with, "shape");
  const Value *input = node_value(node, "input");
  const int64_t elements = value_rows(input) * value_columns(input);
  int open_axis = -1;
  REQUIRE(json_is_array(shape) && json_array_size(shape) <= J3D_MAX_RANK,
          "`shape` must be a list of up to %d extents", J3D_MAX_RANK);
  output->rank = (int)json_array_size(shape);
  for (int axis = 0; axis < output->rank; axis++) {
    if (axis > 0 || !input->count || graph_find_count(graph, json_array_get(shape, 0)) != input->count)
      TRY_IN(graph_evaluate(graph, json_array_get(shape, axis), &output->shape[axis]), "`shape`");
    if (output->shape[axis] == -1 && open_axis < 0)
      output->shape[open_axis = axis] = 1;
  }
  TRY(value_check_shape(output));
  if (open_axis >= 0)
    output->shape[open_axis] = elements / (value_rows(output) * value_columns(output));
  REQUIRE(value_rows(output) * value_columns(output) == elements, "%s does not fit the `shape`",
          VALUE_TEXT(input));
  REQUIRE(!input->count || (output->rank && output->shape[0] == input->shape[0]),
          "the row count of %s must stay the first axis", VALUE_TEXT(input));
  output->parent = node_value(node, "input");
  output->parent->must_be_dense = true;
  return J3D_OK;
}

static j3d_status permute(Graph *graph, const Node *node, Value *output) {
  (void)graph;
  const json_t *axes = json_object_get(node->with, "axes");
  Value *input = node_value(node, "input");
  unsigned named = 0;
  REQUIRE(!input->count, "`input` is %s, but may have no row count", VALUE_TEXT(input));
  for (int i = 0; i < input->rank && json_is_integer(json_array_get(axes, i)); i++) {
    const uint64_t axis = json_integer_value(json_array_get(axes, i));
    named |= axis < J3D_MAX_RANK ? 1u << axis : 0;
    output->shape[i] = input->shape[axis % J3D_MAX_RANK];
  }
  REQUIRE((int)json_array_size(axes) == input->rank && named == (1u << input->rank) - 1,
          "`axes` must name each axis of %s once", VALUE_TEXT(input));
  input->must_be_dense = output->must_be_dense = true;
  return J3D_OK;
}

/* ---- All ---- */

static const struct RowNode {
  const char *op, *first, *second, *optional, *scalars;
  Rule *rule;
} ROW_NODES[] = {
    {"affine", "input", "", "scale bias", "", on_floats},
    {"layer_norm", "input", "", "scale bias", "epsilon", on_floats},
    {"activation", "input", "", "", "function alpha beta", activation},
    {"softmax", "input", "", "", "log", on_floats},
    {"add", "input", "other", "", "", binary},
    {"subtract", "input", "other", "", "", binary},
    {"multiply", "input", "other", "", "", binary},
    {"divide", "input", "other", "", "", binary},
    {"maximum", "input", "other", "", "", binary},
    {"linear", "input", "weight", "bias", "dtype", linear},
    {"cast", "input", "", "", "dtype", cast},
    {"concat", "inputs", "", "", "", concat},
    {"columns", "input", "", "", "indices", columns},
    {"sum_columns", "input", "", "", "group", reduce_columns},
    {"max_columns", "input", "", "", "group", reduce_columns},
    {"argmax_columns", "input", "", "", "group", argmax_columns},
    {"gather_rows", "input", "indices", "", "", gather_rows},
    {"row_samples", "ends", "", "", "rows", row_samples},
    {"reshape", "input", "", "", "shape", reshape},
    {"permute", "input", "", "", "axes", permute},
};

static const struct RowNode *row_node_named(const char *op) {
  for (int i = 0; i < COUNT_OF(ROW_NODES); i++)
    if (same(ROW_NODES[i].op, op))
      return &ROW_NODES[i];
  return NULL;
}

bool is_row_node(const char *op) { return row_node_named(op); }

j3d_status row_node_infer(Graph *graph, Node *node) {
  const struct RowNode *kind = row_node_named(node->op);
  for (const Port *port = node->ports; port; port = port->next) {
    const char *name = port->argument;
    REQUIRE(port->is_output ? same(name, "output")
                            : is_among(name, kind->first) || is_among(name, kind->second) ||
                                  is_among(name, kind->optional),
            "there is no `%.100s` under `%s`", name, port->is_output ? "out" : "in");
    REQUIRE(port->value->kind == TENSOR_VALUE, "`%s` must be a tensor, which '%s' is not", name,
            port->value->name);
  }
  const Value *input = node_value(node, kind->first);
  Value *output = node_value(node, "output");
  REQUIRE(input && output, "it needs `%s`", input ? "output" : kind->first);
  REQUIRE(!*kind->second || node_value(node, kind->second), "it needs `%s`", kind->second);
  TRY_IN(check_keys(node->with, kind->scalars), "`with`");
  output->dtype = input->dtype;
  output->rank = input->rank;
  output->count = input->count;
  memcpy(output->shape, input->shape, sizeof output->shape);
  TRY(kind->rule(graph, node, output));
  return value_check_shape(output);
}
