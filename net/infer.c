/* Shapes go forward through the nodes, and then need goes backward. */
#include "net/declared.h"
#include "net/passes.h"

static Value *original_of(Value *value) { return value->original ? value->original : value; }

static bool builds_the_same(const Node *earlier, const Node *node) {
  if (!same(earlier->op, node->op))
    return false;
  for (const Port *port = node->ports; port; port = port->next) {
    const Port *other = node_port(earlier, port->argument);
    if (!other || other->is_output != port->is_output || (!port->is_output && other->value != port->value))
      return false;
  }
  for (const Port *port = earlier->ports; port; port = port->next)
    if (!port->is_output && !node_port(node, port->argument))
      return false;
  return json_equal(earlier->with, node->with);
}

/* Models often build a map again, for layers with no key or with different ones. */
static bool merge_with_earlier_map(Node *node) {
  if (!is_among(node->op, "submanifold_map strided_map"))
    return false;
  for (const Node *earlier = node->previous; earlier; earlier = earlier->previous) {
    if (!earlier->declared || !builds_the_same(earlier, node))
      continue;
    for (const Port *port = node->ports; port; port = port->next)
      if (port->is_output)
        port->value->original = node_value(earlier, port->argument);
    return true;
  }
  return false;
}

static j3d_status infer_node(Graph *graph, Node *node) {
  for (Port *port = node->ports; port; port = port->next)
    port->value = original_of(port->value);
  if (is_row_node(node->op))
    return row_node_infer(graph, node);
  if (merge_with_earlier_map(node))
    return J3D_OK;
  TRY(declared_find(graph, node));
  TRY(declared_infer(graph, node));
  return map_check_layer(node);
}

static void note_need(Value *value, Node *reader) {
  value->readers++;
  value->reader = reader;
  if (value->writer)
    value->writer->is_live = true;
}

j3d_status graph_infer(Graph *graph) {
  for (Node *node = graph->nodes; node; node = node->next)
    TRY_IN_NODE(infer_node(graph, node), node);
  for (Terminal *output = graph->outputs; output < graph->outputs + graph->output_count; output++) {
    output->value = original_of(output->value);
    REQUIRE(output->value->kind == TENSOR_VALUE, "the output '%s' is no tensor", output->name);
    output->value->must_be_dense = true;
    note_need(output->value, NULL);
  }
  for (Node *node = graph->last_node; node; node = node->previous)
    for (const Port *port = node->ports; node->is_live && port; port = port->next) {
      if (!port->is_output)
        note_need(port->value, node);
      if (port->value->count && port->value->count->writer)
        port->value->count->writer->is_live = true;
    }
  return J3D_OK;
}
